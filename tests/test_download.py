import dataclasses
import gzip
import hashlib
import io
import json
import tarfile

import pytest

from tests.servers import Handler, serving
from vst_jax import UserError
from vst_jax.cli.main import run
from vst_jax.data import download, vist

SIS, DII = download.DATASETS["vist-text"]
(CONCEPTNET,), (IMAGE_CHAT,) = download.DATASETS["conceptnet"], download.DATASETS["image-chat"]


class Mirror(Handler):
    def do_GET(self):
        self.server.asked.append(self.path)
        body, fault = self.server.files.get(self.path[1:]), self.server.faults and self.server.faults.pop()
        if fault == "cut":
            self.reply(body[: len(body) // 2], Content_Length=len(body))
        else:
            self.reply(body or b"", 503 if fault else 200 if body else 404)


def archive(files, links=()):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
        for name in links:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, "../../../elsewhere"
            tar.addfile(member)
    return packed.getvalue()


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    row = {"story_id": 1, "album_id": 2, "photo_flickr_id": 3, "worker_arranged_photo_order": 0, "text": "hi"}
    story = json.dumps({"annotations": [[row]]}).encode()
    files = {
        source.name: archive({f"any/{name}": story for name in source.members}) for source in (SIS, DII, IMAGE_CHAT)
    }
    files[CONCEPTNET.name] = gzip.compress(b"edges")
    ours = dataclasses.replace(IMAGE_CHAT, sha256=hashlib.sha256(files[IMAGE_CHAT.name]).hexdigest())
    monkeypatch.setitem(download.DATASETS, "image-chat", [ours])
    with serving(Mirror, files=files, faults=[], asked=[]) as server:
        server.url = f"http://{server.address}/"
        yield server


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir()}


def test_everything_arrives_through_faults_and_only_once(mirror, tmp_path, capsys):
    mirror.faults += ["cut", "busy"]
    assert run(["download", "--out", str(tmp_path), "--mirror", mirror.url]) == 0
    assert capsys.readouterr().out.split() == [
        str(tmp_path / name) for name in ("vist/sis", "vist/dii", "conceptnet", "image_chat")
    ]
    assert vist.read_stories(tmp_path / "vist", "val")[0].sentences == ("hi",)
    assert vist.read_captions(tmp_path / "vist", "test") == {"3": ["hi"]}
    assert (len(files(tmp_path)), len(mirror.asked)) == (10, 6)

    (tmp_path / "image_chat/train.json").write_text("mine")
    (tmp_path / "image_chat/test.json").unlink()
    download.download(download.DATASETS, tmp_path, mirror.url)
    assert ((tmp_path / "image_chat/train.json").read_text(), len(files(tmp_path)), len(mirror.asked)) == (
        "mine",
        10,
        7,
    )


def test_paths_in_an_archive_lead_nowhere(mirror, tmp_path):
    mirror.files[SIS.name] = archive({f"../../{name}": b"{}" for name in (*SIS.members, "extra")}, ["link"])
    download.download(["vist-text"], tmp_path / "out", mirror.url)
    assert files(tmp_path) == {f"out/{source.folder}/{name}" for source in (SIS, DII) for name in source.members}


@pytest.mark.parametrize(
    ("name", "source", "served", "message"),
    [
        ("conceptnet", CONCEPTNET, None, "5 tries .HTTP 404"),
        ("conceptnet", CONCEPTNET, b"<html>Sign in</html>", "not a whole archive"),
        ("conceptnet", CONCEPTNET, gzip.compress(bytes(999))[:-9], "not a whole archive"),
        ("vist-text", SIS, archive(dict.fromkeys(SIS.members[:2], b"{}"), SIS.members[2:]), "no plain file test.story"),
        ("image-chat", IMAGE_CHAT, archive({}), "published SHA-256"),
        ("photos", SIS, None, "choose from vist-text"),
    ],
    ids=range(6),
)
def test_a_bad_download_is_named_and_leaves_nothing(mirror, tmp_path, name, source, served, message):
    mirror.files[source.name] = served
    with pytest.raises(UserError, match=message):
        download.download([name], tmp_path, mirror.url)
    assert not files(tmp_path)
