"""The local page's routes.

Each workspace lies below a secret key of its own, so another user of this machine who finds the port gets only an empty
one. The key of a folder that was named on the command line is printed there.
"""

import contextlib
import dataclasses
import functools
import re
import secrets
import tempfile
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Annotated, NamedTuple

import pydantic
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from vst_jax import report
from vst_jax.config.settings import parse
from vst_jax.errors import UserError, describe
from vst_jax.photos.reduced import as_jpeg
from vst_jax.serve import uploads
from vst_jax.serve.guard import guard
from vst_jax.serve.workspace import Worker, Workspace
from vst_jax.storytelling.storyteller import Storyteller

_STATIC = Path(__file__).with_name("static")
_KEY_BYTES = 16
_PHOTO_SIDE = 640
_MAX_JSON_BYTES = 1 << 16
# A story's page has its own script, and so gets no access to this one's.
_STORY_POLICY = {"Content-Security-Policy": "sandbox allow-scripts allow-modals; frame-ancestors 'none'"}


@dataclasses.dataclass
class _Arguments:
    """What the page may send with a job."""

    count: int | None = None
    photos: list[int] = dataclasses.field(default_factory=list)
    about: str = ""
    persona: str | None = None
    number: int = 0
    text: Annotated[str, pydantic.Field(max_length=1000)] = ""


class _Job(NamedTuple):
    doing: str
    run: Callable[[Workspace, _Arguments], None]
    needs_model: bool = True


_JOBS = {
    "pick": _Job("Picking photos…", lambda workspace, given: workspace.pick(given.count)),
    "arrange": _Job("Arranging…", lambda workspace, given: workspace.arrange(given.photos), needs_model=False),
    "tell": _Job("Telling the story…", lambda workspace, given: workspace.tell(given.about, given.persona)),
    "redo": _Job("Writing that passage again…", lambda workspace, given: workspace.redo(given.number)),
    "edit": _Job("Keeping your words…", lambda workspace, given: workspace.edit(given.number, given.text)),
    "rename": _Job("Keeping your title…", lambda workspace, given: workspace.rename(given.text), needs_model=False),
}


class Site:
    """The local page, as the ASGI application `app`. Its uploads are deleted when that shuts down."""

    def __init__(self, teller: Storyteller, folder: Path | None = None) -> None:
        self._worker = Worker(teller)
        self._scratch = tempfile.TemporaryDirectory(prefix="vst-serve-")
        self._uploads = uploads.Uploads(Path(self._scratch.name))
        self._workspaces: dict[str, Workspace] = {}
        self.first_page = "/"
        if folder:
            key = secrets.token_hex(_KEY_BYTES)
            workspace = Workspace(self._worker, folder, takes_uploads=False)
            workspace.start(_JOBS["pick"].doing, workspace.pick)
            self._workspaces[key] = workspace
            self.first_page = f"/{key}/"
        self._worker.submit(self._worker.warm_up)
        routes = [
            Route("/", lambda _: RedirectResponse(f"/{secrets.token_hex(_KEY_BYTES)}/")),
            Mount("/static", StaticFiles(directory=_STATIC)),
            Route("/{key}/", self._page),
            Route("/{key}/state", self._state),
            Route("/{key}/files", self._upload, methods=["PUT"]),
            Route("/{key}/photos/{number:int}", self._photo),
            Route("/{key}/story.html", self._story_page),
        ]
        for name, job in _JOBS.items():
            routes.append(Route(f"/{{key}}/{name}", functools.partial(self._start, job), methods=["POST"]))
        self.app = Starlette(
            routes=routes,
            middleware=[Middleware(BaseHTTPMiddleware, dispatch=guard)],
            exception_handlers=dict.fromkeys((UserError, OSError, ClientDisconnect), _refusal),
            lifespan=self._lifespan,
        )

    @contextlib.asynccontextmanager
    async def _lifespan(self, _app: Starlette) -> AsyncIterator[None]:
        with self._scratch, contextlib.closing(self._worker):
            yield

    def _workspace(self, request: Request, keep: bool = False) -> Workspace:
        """Returns the workspace that a request is for. A new one is empty, and is forgotten unless it is to be kept."""
        key = request.path_params["key"]
        if not re.fullmatch(f"[0-9a-f]{{{2 * _KEY_BYTES}}}", key):
            raise HTTPException(404)
        workspace = self._workspaces.get(key) or Workspace(self._worker, self._uploads.folder(key), takes_uploads=True)
        return self._workspaces.setdefault(key, workspace) if keep else workspace

    def _page(self, request: Request) -> Response:
        self._workspace(request)
        return FileResponse(_STATIC / "index.html")

    def _state(self, request: Request) -> Response:
        teller = self._worker.teller
        voices = [{"name": name, "line": teller.describe(name)} for name in teller.personas]
        fixed = {"voices": voices, "limits": uploads.LIMITS, "accepted": uploads.ACCEPTED}
        return JSONResponse(self._workspace(request).state() | fixed | {"max_bytes": uploads.MAX_FILE_BYTES})

    async def _upload(self, request: Request) -> Response:
        if not self._workspace(request).takes_uploads:
            raise UserError("this page is for a folder; start another story to drop photos")
        name = request.query_params.get("name", "")
        await self._uploads.store(request.path_params["key"], name, _length(request), request.stream())
        self._workspace(request, keep=True)
        return JSONResponse({})

    async def _start(self, job: _Job, request: Request) -> Response:
        workspace = self._workspace(request)
        if _length(request) > _MAX_JSON_BYTES:
            raise UserError("the request is too long")
        try:
            given: _Arguments = parse(_Arguments, await request.json(), "the request")
        except (ValueError, RecursionError) as error:
            raise UserError(describe(error)) from error
        workspace.start(job.doing, lambda: job.run(workspace, given), job.needs_model)
        return JSONResponse({}, 202)

    def _photo(self, request: Request) -> Response:
        jpeg = as_jpeg(self._workspace(request).path(request.path_params["number"]), _PHOTO_SIDE)
        return Response(jpeg, media_type="image/jpeg")

    def _story_page(self, request: Request) -> Response:
        page = report.story_page(self._workspace(request).told(), plain="plain" in request.query_params)
        return HTMLResponse(page, headers=_STORY_POLICY)


def _length(request: Request) -> int:
    """Returns the length of a request's body, so that one past a limit is refused before it is read."""
    if "content-length" not in request.headers or "transfer-encoding" in request.headers:
        raise UserError("the request must state its length")
    return int(request.headers["content-length"])


def _refusal(_request: Request, error: Exception) -> Response:
    return JSONResponse({"error": describe(error)}, 400)
