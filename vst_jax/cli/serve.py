"""usage: vst serve [FOLDER] [flags]

Serves a page on this machine alone, on which to pick photos, tell their story, mend it and save it.
It prints the page's address. Ctrl-C ends it, and deletes any uploads."""

import logging
import signal
import socket
from pathlib import Path

from absl import flags

from vst_jax.cli.parsing import parse
from vst_jax.cli.setting_flags import define_decoding
from vst_jax.cli.shared_flags import ModelFlags
from vst_jax.errors import UserError
from vst_jax.photos.albums import is_folder

_LOOPBACK = "127.0.0.1"


def main(argv: list[str]) -> None:
    """Runs `vst serve`."""
    values = flags.FlagValues()
    model = ModelFlags(values)
    port = flags.DEFINE_integer("port", 8765, "The port, or 0 for any that is free.", 0, 65535, flag_values=values)
    decoding = define_decoding(values)
    folders = parse(values, argv, __doc__, takes_arguments=True)
    if len(folders) > 1:
        raise UserError(f"serve takes one folder, and {len(folders)} were named")
    if folders and not is_folder(folders[0]):
        raise UserError(f"{folders[0]}: is no folder")
    try:
        import uvicorn

        from vst_jax.serve.app import Site
    except ModuleNotFoundError as error:
        raise UserError(f"serve needs {error.name}; install vst_jax with its [serve] extra") from error
    try:
        listener = socket.create_server((_LOOPBACK, port.value))
    except OSError as error:
        raise UserError(f"--port {port.value}: cannot be listened on ({error.strerror}); give another") from error

    with listener:
        logging.getLogger(__name__).info("Opening the model…")
        site = Site(model.storyteller(decoding.overrides()), Path(folders[0]) if folders else None)
        print(f"http://{_LOOPBACK}:{listener.getsockname()[1]}{site.first_page}", flush=True)
        # uvicorn shuts down and then raises the signal again, which must end this as cleanly as Ctrl-C does.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        uvicorn.Server(uvicorn.Config(site.app, log_level="warning", proxy_headers=False)).run([listener])
