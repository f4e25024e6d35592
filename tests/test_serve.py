"""`vst serve` as a real process on loopback, with requests and with a browser."""

import html
import io
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from urllib.parse import urljoin

import pytest
import requests
import uvicorn
from PIL import Image
from playwright.sync_api import expect

from tests.browser import needs_chromium, phone
from tests.test_albums import save
from tests.test_picking import scene, trip
from vst_jax import Storyteller
from vst_jax.cli.main import run
from vst_jax.serve import uploads
from vst_jax.serve.app import Site

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trip")
    trip(folder, [3, 3])
    save(folder / "dark.png", "2024:05:03 08:05:00", picture=Image.new("RGB", (64, 64)))
    return folder


@pytest.fixture(scope="module")
def address(model, folder):
    """The address of the folder's page."""
    site = Site(Storyteller.load(model), folder)
    server = uvicorn.Server(uvicorn.Config(site.app, log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}{site.first_page}"
        server.should_exit = True
        thread.join()


class Client:
    def __init__(self, address):
        self.http = requests.Session()
        self.http.trust_env = False
        self.address = self.http.get(address).url

    def ask(self, path, method="GET", **options):
        return self.http.request(method, urljoin(self.address, path), timeout=60, **options)

    def state(self):
        deadline = time.monotonic() + 200
        while (state := self.ask("state").json())["busy"]:
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return state

    def do(self, job, **given):
        assert self.ask(job, "POST", json=given).status_code == 202
        return self.state()

    def upload(self, name, data):
        return self.ask("files", "PUT", params={"name": name}, data=data)


def png(number):
    scene(number).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def texts(state):
    return [passage["text"] for passage in state["story"]["passages"]]


def test_a_folder_is_picked_arranged_told_mended_and_saved(address):
    page = Client(address)
    state = page.state()
    assert [(photo["name"], photo["reason"]) for photo in state["left_out"]] == [("dark.png", "blank")]
    ids = [photo["id"] for photo in state["photos"]]
    state = page.do("arrange", photos=[ids[1], ids[0], *ids[3:]])
    assert [photo["reason"] for photo in state["left_out"]] == ["blank", "taken out by you"]
    told = page.do("tell")
    assert [passage["id"] for passage in told["story"]["passages"]] == [ids[1], ids[0], *ids[3:]]
    assert [bool(passage["heading"]) for passage in told["story"]["passages"]] == [True, False, True, False, False]

    page.do("edit", number=1, text=HOSTILE)
    page.do("rename", text="Our trip")
    mended = page.do("redo", number=4)
    assert (
        texts(mended) == [HOSTILE, *texts(told)[1:3], texts(mended)[3], texts(told)[4]] != [HOSTILE, *texts(told)[1:]]
    )
    failed = page.do("tell", persona="nobody")
    assert failed["error"]
    assert (told["has_own_words"], failed["has_own_words"]) == (False, True)
    assert failed["story"] == mended["story"]

    saved = page.ask("story.html?plain").text
    assert "<h1>Our trip</h1>" in saved
    assert html.escape(HOSTILE) in saved
    assert ("IMG_0.png" in saved, "IMG_0.png" in page.ask("story.html").text) == (False, True)
    assert not Image.open(io.BytesIO(page.ask(f"photos/{ids[0]}").content)).getexif()


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "evil.example"},
        {"Host": "127.0.0.1.evil.example"},
        {"Origin": "http://evil.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
    ids=str,
)
def test_other_hosts_and_origins_are_refused(address, headers):
    page = Client(address)
    for method, path in [("GET", "state"), ("GET", "photos/0"), ("POST", "pick"), ("GET", "/static/app.js")]:
        assert page.ask(path, method, headers=headers, json={}).status_code == 403


def test_without_the_printed_key_nothing_of_the_folder_can_be_read(address):
    Client(address).state()
    stranger = Client(urljoin(address, "/"))
    assert stranger.address != address
    assert (stranger.state()["photos"], stranger.state()["folder"]) == ([], None)
    assert [stranger.ask(path).status_code for path in ("photos/0", "story.html")] == [400, 400]
    for path in ("/static/..%2fapp.py", "/%2e%2e/state", "/short/state"):
        assert stranger.ask(path).status_code == 404
    assert Client(address).ask("photos/99").status_code == 400


def test_uploads_keep_to_their_folder_and_their_limits_and_a_bad_one_loses_nothing(address, monkeypatch, tmp_path):
    page = Client(urljoin(address, "/"))
    assert all(page.upload("day/a.png", png(number)).ok for number in (1, 2))
    for name in ("../b.png", "day\\..\\..\\b.png", f"{tmp_path}/b.png", "C:b.png", "b\0.png"):
        assert "no name for a file" in page.upload(name, png(3)).json()["error"]
    assert page.upload("cut.png", png(3)[:-60]).json()["error"].startswith("cut.png: ")
    assert "no photo" in page.upload("run.sh", b"echo").json()["error"]
    assert "state its length" in page.upload("b.png", iter([png(3)])).json()["error"]
    assert "for a folder" in Client(address).upload("b.png", png(3)).json()["error"]
    for limit, value in [("MAX_FILE_BYTES", 99), ("MAX_TOTAL_BYTES", len(png(1)) * 2), ("MAX_FILES", 2)]:
        with monkeypatch.context() as patch:
            patch.setattr(uploads, limit, value)
            assert "past the limits" in page.upload("b.png", png(3)).json()["error"]
    for body in (b"{", b"[]", b'{"count": "many"}', b" " * 70_000):
        assert page.ask("pick", "POST", data=body).status_code == 400
    assert [photo["name"] for photo in page.do("pick")["photos"]] == ["a.png", "a.png"]


def test_a_taken_port_and_a_wrong_folder_are_named(tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert run(["serve", f"--port={taken.getsockname()[1]}"]) == 2
    assert run(["serve", f"{tmp_path}/missing"]) == 2
    assert re.fullmatch(r"vst: --port \d+: .*give another\nvst: .*missing: is no folder\n", capsys.readouterr().err)


@pytest.mark.slow
@pytest.mark.parametrize("end", [signal.SIGINT, signal.SIGTERM])
def test_the_command_prints_its_address_and_deletes_its_uploads_when_it_ends(model, tmp_path, end):
    command = [sys.executable, "-m", "vst_jax", "serve", f"--model={model}", "--port=0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | {"TMPDIR": str(tmp_path)}
    ) as server:
        try:
            address = server.stdout.readline().strip()
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/", address)
            assert Client(address).upload("a.png", png(1)).ok
            assert list(tmp_path.rglob("a.png"))
        finally:
            server.send_signal(end)
    assert not list(tmp_path.rglob("a.png"))


def tab_to(page, name):
    """Presses Tab until the focus is on the control with this label or text."""
    label = "() => (({ariaLabel, labels, textContent}) => ariaLabel || labels?.[0]?.textContent || textContent)"
    for _ in range(80):
        page.keyboard.press("Tab")
        if page.evaluate(f"{label}(document.activeElement)").strip().startswith(name):
            return
    raise AssertionError(f"{name} cannot be reached")


@pytest.mark.slow
@needs_chromium
def test_the_page_is_used_from_start_to_end_by_keyboard_on_a_phone(address, folder, tmp_path):
    dropped = shutil.copytree(folder, tmp_path / "trip")
    (dropped / "phone0/IMG_0.png").rename(dropped / f"{HOSTILE}.png")
    (dropped / "clip.mov").write_bytes(b"a film")
    with phone() as page:
        page.on("filechooser", lambda _: None)  # Listening takes a moment to begin, and a key is pressed at once.
        page.goto(urljoin(address, "/"))
        expect(page.locator("#limits")).to_contain_text("100 MB each")
        tab_to(page, "Open a folder")
        with page.expect_file_chooser() as chooser:
            page.keyboard.press("Enter")
        chooser.value.set_files(dropped)
        expect(page.locator("#picked-summary")).to_have_text("Picked 6 of 7 photos.")
        expect(page.locator("#refused")).to_contain_text("clip.mov")

        tab_to(page, f"Move {HOSTILE}.png later")
        page.keyboard.press("Enter")
        expect(page.locator("#picked .name").nth(1)).to_have_text(f"2. {HOSTILE}.png")
        expect(page.get_by_label(f"Move {HOSTILE}.png later")).to_be_focused()
        tab_to(page, "Left out, blank: 1")
        page.keyboard.press("Enter")
        expect(page.get_by_label("Add dark.png")).to_be_visible()
        tab_to(page, "Add dark.png")
        page.keyboard.press("Enter")
        expect(page.locator("#picked .name").nth(2)).to_have_text("3. dark.png")

        tab_to(page, "Tell the story")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Save the page")).to_be_visible()
        second = page.get_by_label("Passage 2", exact=True)
        told = second.input_value()
        tab_to(page, "Write it again: passage 2")
        page.keyboard.press("Enter")
        expect(second).not_to_have_value(told)
        tab_to(page, "Passage 7")
        page.keyboard.press("Control+A")
        page.keyboard.type(HOSTILE)
        tab_to(page, "Save the page")
        with page.expect_download() as download:
            page.keyboard.press("Enter")
        saved = html.unescape(download.value.path().read_text("utf-8"))
        assert HOSTILE in saved
        assert second.input_value() in saved
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth)")

        kept = second.input_value()
        second.fill("")
        second.blur()
        expect(page.get_by_role("alert")).to_contain_text("cannot be empty")
        expect(second).to_have_value(kept)
        second.fill("We began")
        second.blur()
        second.press("End")
        second.press_sequentially(" and went on typing.", delay=50)
        expect(second).to_have_value("We began and went on typing.")
        page.get_by_label("Leave out dark.png").click()
        expect(page.locator("#stale")).to_be_visible()
        page.reload()
        expect(second).to_have_value("We began and went on typing.")

        tab_to(page, "Look at the reasons")
        with page.context.expect_page() as reasons:
            page.keyboard.press("Enter")
        expect(reasons.value.locator("svg .cell").first).to_be_attached()


@pytest.mark.slow
@needs_chromium
def test_photos_can_be_dropped_and_a_mistake_is_shown(address):
    drop = """(bytes) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "a.png"));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
    }"""
    with phone() as page:
        page.goto(urljoin(address, "/"))
        expect(page.locator("#drop")).to_be_visible()
        page.evaluate(drop, list(png(1)))
        page.get_by_label("What the photos cannot show").fill("in Leeds")
        page.get_by_text("Tell the story").click()
        expect(page.get_by_role("alert")).to_contain_text("needs a model that was trained with notes")
