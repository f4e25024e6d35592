"""Keeps other sites and other hosts from the local page, and keeps that page from reaching out."""

import re

from starlette.datastructures import Headers
from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

# Any port will do, since a tunnel may change it. Another name that resolves to this machine is a rebinding attack.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _is_our_own(headers: Headers) -> bool:
    """Says whether a request is for this machine, and comes from our page, the address bar or no browser at all."""
    host = headers.get("host", "")
    origin = f"http://{host}"
    is_from_here = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    return bool(_LOOPBACK.fullmatch(host)) and headers.get("origin", origin) == origin and is_from_here


async def guard(request: Request, answer: RequestResponseEndpoint) -> Response:
    """Refuses a stranger's request, and adds the protective headers to the answer to any other."""
    if not _is_our_own(request.headers):
        return PlainTextResponse("Refused. Paste the address that `vst serve` printed into the address bar.", 403)
    response = await answer(request)
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response
