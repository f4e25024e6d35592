"""Caches, base models, interruptions, threads and outputs."""

import dataclasses
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from tests.processes import Processes, contents
from vst_jax import Storyteller, UserError, report
from vst_jax.cli.main import run
from vst_jax.components import Environment
from vst_jax.data.dataset import Prepared
from vst_jax.formats.model_folder import ModelFolder
from vst_jax.storage.files import cache_dir, read_json, write_json
from vst_jax.training.feed import Feed
from vst_jax.writers.base import make_writer


def test_other_base_weights_are_refused_and_a_resharded_copy_is_not(model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "model")
    base = Path(ModelFolder.load(copy).recipe.data.siglip)
    tensors = list(safetensors.numpy.load_file(base / "model.safetensors").items())
    (base / "model.safetensors").unlink()
    for shard in (0, 1):
        safetensors.numpy.save_file(dict(tensors[shard::2]), base / f"model-{shard}.safetensors")
    Storyteller.load(copy)
    safetensors.numpy.save_file({name: x * 1.01 for name, x in tensors[1::2]}, base / "model-1.safetensors")
    with pytest.raises(UserError, match="holds other weights than this model was trained on"):
        Storyteller.load(copy)


def test_a_manifest_that_lacks_a_key_is_named(model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "model")
    write_json(
        copy / "model.json", {key: value for key, value in read_json(copy / "model.json").items() if key != "recipe"}
    )
    with pytest.raises(UserError, match=r"model\.json: has no recipe"):
        Storyteller.load(copy)


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("VST_JAX_CACHE", str(tmp_path / "file/cache"))
    (cache_dir() / "entry").write_text("kept for this run")
    assert (cache_dir() / "entry").exists()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "vst_jax.report.exports", raising=False)
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(UserError, match=r"needs pandas; .*\[notebooks\]"):
        _ = report.labelled


@pytest.mark.slow
def test_telling_and_inspecting_need_none_of_the_training_libraries_and_training_says_so(model, album, tmp_path):
    script = """
import sys
sys.modules.update(dict.fromkeys(["array_record", "grain", "tensorflow_datasets"]))
from vst_jax import Inspector, Storyteller
from vst_jax.cli.main import run
Inspector.load(sys.argv[1]).maps(Storyteller.load(sys.argv[1]).tell(sys.argv[2]))
sys.exit(run(["train", "--config=smoke", f"--workdir={sys.argv[3]}"]))"""
    ((status, errors),) = Processes([model, album[0], tmp_path], script=script).finish()
    assert (status, errors.splitlines()[-1].startswith("vst: prepared data and training need ")) == (2, True), errors


def test_ctrl_c_leaves_the_earlier_page_and_no_draft(model, album, tmp_path, monkeypatch, capsys):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    (tmp_path / "a.html").write_text("<!doctype html>earlier")
    monkeypatch.setattr(Storyteller, "tell_samples", interrupt)
    assert run(["tell", str(album[0]), f"--model={model}", f"--html={tmp_path}/a.html", "--overwrite"]) == 130
    assert (contents(tmp_path), capsys.readouterr().err) == (
        {"a.html": b"<!doctype html>earlier"},
        "vst: interrupted\n",
    )


def test_a_name_may_begin_with_a_dash(model, album, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(album[0], "-first photo.png")
    assert run(["tell", "-first photo.png", f"--model={model}", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["photos"] == ["./-first photo.png"]


def test_two_threads_share_a_storyteller(model, album):
    teller, albums = Storyteller.load(model, temperature=2.0), [album[start:] for start in range(4)] * 2
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(teller.tell, albums)) == list(map(teller.tell, albums))


@pytest.mark.slow
def test_two_processes_share_the_caches(data, prepared, tmp_path):
    bases = [f"--config.data.{role}={data}/generated/siglip" for role in ("backbone", "siglip")]
    command = ["prepare", "--config=smoke", "--config.generated_corpus=false", *bases, f"--vist={data}/generated/vist"]
    for running in [
        Processes([*command, f"--data={tmp_path / name}"], VST_JAX_CACHE=str(tmp_path / "cache")) for name in "ab"
    ]:
        running.succeed()
    expected = prepared.split("val")[3]
    for name in "ab":
        example = Prepared.open(tmp_path / name).split("val")[3]
        np.testing.assert_allclose(example.window.features, expected.window.features, atol=1e-4)


def test_a_very_long_sentence_is_cut_with_a_count_and_markup_stays_text(recipe, prepared, caplog):
    long = "<s> </s> <mask> " + "boat " * 5000
    first, second = prepared.split("train")[:2]
    stories = [dataclasses.replace(first, passages=[long] * 5, tokenised=[long] * 5), second]

    def target_and_limit(kind, learn_words):
        environment = Environment(recipe.with_kinds(writer=kind), prepared.lexicon, "float32")
        words = make_writer(environment).learn_words(stories) if learn_words else []
        writer = make_writer(environment, words)
        batch = Feed(writer, stories).batch(np.arange(2), (), None)
        return batch.inputs.target, writer.max_target_length

    bart_target, bart_limit = target_and_limit("bart", learn_words=False)
    assert bart_target.tokens.shape[-1] == bart_limit
    assert bart_target.tokens[0].min() > 2  # No special token.
    rnn_target, rnn_limit = target_and_limit("rnn", learn_words=True)
    assert rnn_target.shape[-1] == rnn_limit
    assert caplog.text.count("1 of 2 examples are cut") == 2
