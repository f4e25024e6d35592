"""The selector and the writer in `examples/`, which are no part of the package."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from vst_jax import Storyteller, UserError
from vst_jax.cli.main import run
from vst_jax.formats.model_folder import ModelFolder

EXAMPLES = Path(__file__).parents[1] / "examples"
SELECTOR = "--config.selector.kind=mylab.toptags:TopTags"
WRITER = "--config.writer.kind=mylab.bigram:Bigram"


@pytest.fixture(scope="module")
def outside(data, tmp_path_factory):
    """A model of both, each with a setting of its own."""
    workdir = tmp_path_factory.mktemp("outside")
    settings = ["--config.selector.count=1", "--config.writer.width=32", "--config.writer.max_tokens=12"]
    settings += ["--config.writer.schedule.epochs=10", "--config.writer.schedule.learning_rate=1e-2"]
    assert run(["train", "--config=smoke", SELECTOR, WRITER, *settings, f"--data={data}", f"--workdir={workdir}"]) == 0
    return workdir / "model"


def vst(*argv):
    """Runs the command in a new process, which has imported nothing yet."""
    python_path = os.pathsep.join(map(str, [EXAMPLES, EXAMPLES.parent]))
    command = [sys.executable, "-m", "vst_jax", *map(str, argv)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": python_path})


def with_selector(model, kind, folder):
    shutil.copytree(model, folder)
    manifest = json.loads((folder / "model.json").read_text())
    manifest["recipe"]["selector"]["kind"] = kind
    (folder / "model.json").write_text(json.dumps(manifest))
    return folder


@pytest.mark.slow
def test_their_own_settings_are_stored_and_used_in_generate(outside, data, tmp_path):
    recipe = ModelFolder.load(outside).recipe
    assert (recipe.selector.count, recipe.writer.width) == (1, 32)
    out = tmp_path / "test.jsonl"
    assert run(["generate", f"--model={outside}", SELECTOR, WRITER, f"--data={data}", f"--out={out}"]) == 0
    records = [json.loads(line) for line in out.read_text().splitlines() if line.strip()]
    assert len(records) == 8
    for record in records:
        assert record["concepts"] == [tags[:1] for tags in record["tags"]]
    assert sum(record["sentences"][1].startswith("Then I noticed the") for record in records) >= 6


@pytest.mark.slow
@pytest.mark.parametrize("method", ["beam", "nucleus"])
def test_the_writer_gets_each_search_and_the_usual_processors(outside, album, method):
    story = Storyteller.load(outside, method=method, no_repeat_ngram=2).tell(album[:4])
    assert len(story.sentences) == 4
    assert "[" not in story.text


@pytest.mark.slow
def test_tell_imports_their_code_only_when_the_user_names_it(outside, album):
    refused = vst("tell", *album, f"--model={outside}", WRITER)
    assert refused.returncode == 2
    assert SELECTOR in refused.stderr
    told = vst("tell", *album, f"--model={outside}", SELECTOR, WRITER, "--json")
    assert len(json.loads(told.stdout)["sentences"]) == 5


@pytest.mark.slow
def test_a_recipe_that_opens_their_model_takes_the_same_flags(outside):
    shown = vst("train", f"--config=finetune:{outside}", SELECTOR, WRITER, "--help")
    assert shown.returncode == 0
    assert "--config.selector.count" in shown.stdout


@pytest.mark.slow
def test_a_model_folder_runs_no_code_but_what_a_package_declares(outside, tmp_path, monkeypatch):
    witness = tmp_path / "imported"
    (tmp_path / "stranger.py").write_text(f"open({str(witness)!r}, 'w').close()\nfrom mylab.toptags import TopTags\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "stranger", raising=False)
    folder = with_selector(outside, "stranger:TopTags", tmp_path / "model")
    with pytest.raises(UserError, match="never imports code"):
        ModelFolder.load(folder)
    assert not witness.exists()

    installed = tmp_path / "site/stranger-1.0.dist-info"
    installed.mkdir(parents=True)
    (installed / "METADATA").write_text("Name: stranger\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text("[vst_jax.selectors]\ntoptags = stranger:TopTags\n")
    monkeypatch.syspath_prepend(installed.parent)
    assert ModelFolder.load(folder).recipe.selector.count == 1
    assert witness.exists()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["os:system", "subprocess:Popen", "mylab.bigram:Bigram"])
def test_a_stored_kind_that_is_no_selector_is_never_called(outside, tmp_path, kind):
    with pytest.raises(UserError, match="no subclass of Selector"):
        ModelFolder.load(with_selector(outside, kind, tmp_path / "model"))


def test_a_selector_with_nothing_to_learn_can_take_the_place_of_a_models_own(model, album):
    story = Storyteller.load(model, selector="mylab.toptags:TopTags").tell(album)
    assert story.concepts == [tags[:2] for tags in story.tags]
    with pytest.raises(UserError, match="ssm needs training"):
        Storyteller.load(model, selector="ssm")
    with pytest.raises(UserError, match="its writer is bart"):
        Storyteller.load(model, writer="mylab.bigram:Bigram")


def test_a_module_that_is_not_there_is_named(capsys):
    assert run(["train", "--config=smoke", "--workdir=w", "--config.selector.kind=nolab.tags:Top"]) == 2
    assert "nolab.tags cannot be imported" in capsys.readouterr().err


@pytest.mark.slow
def test_reproduce_gives_their_system_a_row(data, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("vst_jax.papers.chen2021.systems.SYSTEMS", [])
    monkeypatch.setattr("vst_jax.evaluation.protocols.meteor", lambda *_: None)
    siglip = data / "generated/siglip"
    own_data = ["--noconfig.generated_corpus", f"--config.data.backbone={siglip}", f"--config.data.siglip={siglip}"]
    system = ["--config=smoke", SELECTOR, WRITER, "--config.writer.schedule.epochs=1", "--config.sample_stories=0"]
    assert run(["reproduce", *system, *own_data, f"--vist={data}/generated/vist", f"--workdir={tmp_path}"]) == 0
    rows = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| own_TopTags_Bigram |")]
    assert len(rows) == 3
    scores = json.loads((tmp_path / "own_TopTags_Bigram/test.scores.json").read_text())
    assert f"| {scores['candidate_p']:.1f} " in rows[0]
