"""Base models, from a stand-in for the Hugging Face hub on loopback."""

import hashlib
import re
import shutil
import socket
from pathlib import Path
from urllib.parse import unquote

import pytest
import safetensors.numpy
from huggingface_hub import ModelCard, constants

from tests.conftest import DATA
from tests.processes import contents
from tests.servers import Handler, serving
from vst_jax import Storyteller, UserError
from vst_jax.backbones import hub, pretrained
from vst_jax.formats.model_folder import ModelFolder

OLD, NEW = "a" * 40, "b" * 40


class Hub(Handler):
    """Its server needs `commits`, from a commit to its files, `main`, and `asked`, a list."""

    def do_GET(self):
        self.server.asked.append(self.path)
        route = re.match(r"(?:/api/models)?/lab/bart/(?:revision|resolve|tree)/(\w+)/?([^?]*)", self.path)
        if not route:
            return self.reply(status=407 if "proxied" in self.path else 404)
        commit = self.server.main if route[1] == "main" else route[1]
        files = self.server.commits[commit]
        if "/tree/" in self.path:
            return self.reply([{"type": "file", "path": name, "size": len(files[name]), "oid": OLD} for name in files])
        if not route[2]:
            return self.reply({"id": "lab/bart", "sha": commit, "siblings": [{"rfilename": name} for name in files]})
        data = files[unquote(route[2])]
        headers = {"X_Repo_Commit": commit, "ETag": hashlib.sha1(data).hexdigest(), "Content_Length": len(data)}
        return self.reply(data * (self.command == "GET"), **headers)

    do_HEAD = do_GET


@pytest.fixture
def server(data, tmp_path, monkeypatch):
    files = {path.name: path.read_bytes() for path in (data / "generated/bart").iterdir()} | {"weights.bin": b"no"}
    commits = {OLD: files, NEW: files | {"config.json": b'{"model_type": "other"}'}}
    with serving(Hub, commits=commits, main=OLD, asked=[]) as server:
        point_at(monkeypatch, server.address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield server


def point_at(monkeypatch, address):
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, f"http://{address}")
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", f"http://{address}")
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)


def test_a_stored_model_keeps_its_revision_when_the_hub_moves_on(server, model, tmp_path):
    stored = ModelFolder.load(model)
    stored.recipe.writer.base = "lab/bart"
    assert not (hub.locate("lab/bart") / "weights.bin").exists()
    stored.save(tmp_path / "model")
    server.main = NEW
    shutil.rmtree(tmp_path / "hub")
    name = ModelFolder.load(tmp_path / "model").recipe.writer.base
    assert (name, pretrained.bart(name).folder.name) == (f"lab/bart@{OLD}", OLD)


def test_a_model_on_the_hub_tells_what_its_folder_does_and_a_mistyped_path_is_not_sent(
    server, model, album, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    server.commits[NEW] = contents(model) | {"code.py": b"raise SystemExit"}
    assert Storyteller.load(f"lab/bart@{NEW}").tell(album) == Storyteller.load(model).tell(album)
    assert not any("code.py" in path for path in server.asked)
    with pytest.raises(UserError, match="lab/none: is not a model folder, and was not fetched"):
        Storyteller.load("lab/none")
    server.asked.clear()
    (tmp_path / "lab").mkdir()
    with pytest.raises(UserError, match="lab/bart"):
        Storyteller.load("lab/bart")
    assert not server.asked


def test_a_model_folder_has_a_card_that_the_hub_reads_and_a_users_own_card_stays(model, tmp_path):
    card = ModelCard.load(model / "README.md")
    assert card.data.library_name == "vst_jax"
    assert all(text in card.text for text in ("| selector | `mcsm` |", "384"))
    assert str(model.parent.parent) not in card.text
    copy = shutil.copytree(model, tmp_path / "model")
    (copy / "README.md").write_text("My own card")
    for _ in range(2):
        ModelFolder.load(model).save(copy)
        assert (copy / "README.md").read_text() == "My own card"


def test_a_model_with_pytorchs_file_alone_is_fetched_and_mended_and_with_both_that_file_is_left(server):
    torch_file = {"pytorch_model.bin": (DATA / "torch/zip.bin").read_bytes()}
    server.commits[OLD] |= torch_file
    assert not (hub.locate("lab/bart") / "pytorch_model.bin").exists()
    server.commits[NEW] = torch_file | {"config.json": b"{}"}
    for _ in range(2):
        tensors = safetensors.numpy.load_file(hub.locate(f"lab/bart@{NEW}") / "model.safetensors")
        assert tensors["corner"].tolist() == [[6, 7], [10, 11]]
        next(Path(constants.HF_HUB_CACHE).rglob("pytorch_model.bin")).write_bytes(b"PK cut short")


def test_a_known_name_stands_for_its_pinned_revision(server, monkeypatch):
    monkeypatch.setitem(hub.REVISIONS, "lab/bart", OLD)
    server.main = NEW
    assert [hub.locate(name).name for name in ("lab/bart", "lab/bart@main")] == [OLD, NEW]


@pytest.mark.parametrize("name", ["tokenizer.json", "config.json", "model.safetensors"])
def test_a_cache_with_a_file_missing_or_cut_is_completed_and_a_whole_one_costs_no_request(server, name):
    path = pretrained.bart("lab/bart").folder / name
    whole = path.read_bytes()
    for damage in (lambda: path.write_bytes(whole[:-9]), lambda: (path.resolve().unlink(), path.unlink(True))):
        damage()
        pretrained.bart("lab/bart").tokenizer()
        assert path.read_bytes() == whole
    server.asked.clear()
    pretrained.bart("lab/bart")
    assert not server.asked


def test_a_failed_fetch_gives_its_cause_and_what_to_do(server, monkeypatch):
    with pytest.raises(UserError, match=r"407 Proxy Authentication.*hf download lab/proxied.*VST_JAX_MODELS"):
        hub.locate("lab/proxied")
    (hub.locate("lab/bart") / "tokenizer.json").unlink()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        point_at(monkeypatch, f"127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(UserError, match="Connection refused"):
            pretrained.bart("lab/bart")
