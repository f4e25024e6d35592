"""Chromium, kept from making any request of its own."""

import contextlib
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *["--no-sandbox"] * (os.geteuid() == 0),
]


@contextlib.contextmanager
def phone():
    """Yields a page 375 pixels wide, and asserts that it made no outside request and had no error or dialog."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        context = browser.new_context(viewport={"width": 375, "height": 700})
        context.set_default_timeout(90_000)
        expect.set_options(timeout=90_000)
        urls = []
        mishaps = []
        context.on("request", lambda request: urls.append(request.url))
        context.on("weberror", lambda error: mishaps.append(error.error))
        context.on("dialog", lambda dialog: (mishaps.append(dialog.message), dialog.dismiss()))
        yield context.new_page()
        assert not mishaps
        assert all(url.startswith(("http://127.0.0.1:", "data:", "file:", "blob:")) for url in urls)
