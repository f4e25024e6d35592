import json
import os
import shutil
import subprocess
import sys

import pytest

from vst_jax import Storyteller
from vst_jax.cli.main import VERBS, run
from vst_jax.storage.files import read_json, write_json


@pytest.fixture
def vst(capsys):
    def call(*argv):
        capsys.readouterr()
        status = run(list(map(str, argv)))
        return (status, *capsys.readouterr())

    return call


def test_tell_prints_json_that_matches_the_api(vst, model, album):
    status, out, _ = vst("tell", *album, "--model", model, "--json", "--seed=3")
    story = Storyteller.load(model).tell(album, seed=3)
    assert status == 0
    names = "photos sentences text tags concepts persona title captions occasion".split()
    names += ["about", "strength", "included", "excluded", "chapters", "left_out"]
    assert json.loads(out) == {name: getattr(story, name) for name in names}


@pytest.mark.slow
def test_python_dash_m_prints_the_passages_and_their_concepts(model, album):
    command = [sys.executable, "-m", "vst_jax", "tell", *album, "--model", model]
    out, story = (
        subprocess.run(command, capture_output=True, text=True, check=True).stdout,
        Storyteller.load(model).tell(album),
    )
    assert f"{album[4]}  ({', '.join(story.concepts[4])})\n    {story.sentences[4]}\n" in out


def test_several_folders_get_a_story_each(vst, model, album, tmp_path):
    for name, photos in (("a", album[:2]), ("b", album[2:])):
        (tmp_path / name).mkdir()
        for photo in photos:
            shutil.copy(photo, tmp_path / name)
    command = ["tell", tmp_path / "a", tmp_path / "b", "--model", model]
    told = [json.loads(line)["sentences"] for line in vst(*command, "--json")[1].splitlines()]
    assert told == [story.sentences for story in Storyteller.load(model).tell_many([album[:2], album[2:]])]
    assert "--html takes one album" in vst(*command, "--html", tmp_path / "a.html")[2]
    assert "are two albums" in vst(*command, album[0])[2]


@pytest.mark.slow
def test_a_files_name_reaches_any_terminal_as_text(model, album, tmp_path):
    folder = tmp_path / "\x1b]0;title\x07"
    folder.mkdir()
    for place, name in enumerate(("\x1b[2J.png", "東京.png", os.fsdecode(b"caf\xe9.png"), "\x1b[31m.jxl")):
        (folder / name).write_bytes(album[place].read_bytes() if name.endswith("png") else b"\xff\x0a")
    command = [sys.executable, "-m", "vst_jax", "tell", "--model", model, "--html", tmp_path / "a.html"]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    told, refused = (
        subprocess.run([*command, photos], capture_output=True, text=True, env=environment)
        for photos in (folder, folder / "absent")
    )
    assert (told.returncode, refused.returncode) == (0, 2)
    assert all(name in told.stdout for name in (r"\x1b[2J.png", r"\u6771\u4eac.png", r"caf\udce9.png"))
    assert r"\x1b[31m.jxl" in told.stderr
    assert not {"\x1b", "\x07"} & set(told.stdout + told.stderr + refused.stderr)


def test_help_does_not_import_jax():
    code = "import sys; from vst_jax.cli.main import run; run(['--help']); print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("False\n")


@pytest.mark.parametrize("verb", VERBS)
def test_each_verb_has_help(verb, capsys):
    with pytest.raises(SystemExit, match="0"):
        run([verb, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: vst {verb} ")


@pytest.mark.slow
def test_prepare_train_generate_and_evaluate_from_a_recipe_file(vst, recipe, data, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from vst_jax.config import *\n"
        "from vst_jax.selectors.mcsm import McsmConfig\n"
        "from vst_jax.selectors.node_features import NodeFeatureConfig\n"
        "from vst_jax.writers.bart.config import BartWriterConfig\n"
        "from vst_jax.writers.steering import IncludeConfig\n"
        f"def get_config():\n    return {recipe!r}\n"
    )
    (tmp_path / "edges.csv").write_text("/a/\t/r/RelatedTo\t/c/en/boat\t/c/en/wave\t{}\n")
    vist, common = data / "generated/vist", ["--config", tmp_path / "mine.py", "--data", tmp_path / "data"]
    common += ["--config.generated_corpus=false", "--config.data.conceptnet", "--config.data.caption_splits=()"]
    _, out, _ = vst("prepare", *common, "--vist", vist, "--conceptnet", tmp_path / "edges.csv")
    assert out.splitlines()[2] == "test: 8 stories, 0 left out; photos: 40 files, 0 captions, 0 missing"
    quick = ["--config.selector.kind=rand", "--config.writer.schedule.epochs=1"]
    _, out, _ = vst("train", *common, "--workdir", tmp_path / "run", *quick)
    assert read_json(f"{out.strip()}/model.json")["recipe"]["writer"]["schedule"]["epochs"] == 1

    scores = []
    for layout in ("jsonl", "album", "challenge"):
        told = tmp_path / layout
        assert (
            vst("generate", "--model", out.strip(), "--data", tmp_path / "data", "--out", told, "--layout", layout)[0]
            == 0
        )
        scores.append(
            json.loads(vst("evaluate", "--predictions", told, "--references", vist, "--json", "--nometeor")[1])
        )
    assert len({(own["stories"], own["bleu_1"], own["rouge_l"], own["dist_2"]) for own in scores}) == 1
    assert (scores[0]["stories"], scores[0]["caption_photos"], scores[0]["photos"]) == (8, 0, 40)


def test_generate_refuses_albums_that_the_model_was_trained_on(vst, model, data, tmp_path):
    copy = shutil.copytree(model, tmp_path / "model")
    manifest = read_json(copy / "model.json")
    assert "train0" in manifest["trained_albums"]
    write_json(copy / "model.json", manifest | {"trained_albums": ["test3"]})
    (tmp_path / "out").write_text("earlier")
    status, _, err = vst("generate", "--model", copy, "--data", data, "--out", tmp_path / "out", "--overwrite")
    assert status == 2
    assert "trained on 1 albums of this test split, such as test3" in err
    assert (tmp_path / "out").read_text() == "earlier"


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("frobnicate", "frobnicate"),
        ("tell", "needs photos"),
        ("tell {data}/generated/vist/images/val --model nowhere", "nowhere/model.json"),
        ("tell a.jpg", "a.jpg: No such file"),
        ("tell a.jpg --seed x", "--seed"),
        ("tell a.jpg --colour", "colour"),
        ("tell {data}/generated/vist/images/val --model {model} --decoding.top_p=2", "--decoding.top_p"),
        ("train --config smoke", "--workdir"),
        ("train --config nothing --workdir w", "--config nothing"),
        ("train --config inet:huge --workdir w", "huge"),
        ("train --config smoke --workdir w --config.writer.rank=3", "rank"),
        ("train --config smoke --workdir w --config.writer.lora_rank=x", "lora_rank"),
        ("train --config smoke --workdir w --config.selector.kind=best", "--config.selector.kind"),
        ("train --config smoke --workdir w --config.selector.schedule.batch_size=0", "batch_size"),
        ("train --config default --workdir w", "--data"),
        ("train --config default --workdir w --data {data}", "another recipe"),
        ("prepare --config mcsm_bart --data d --conceptnet . --vist nowhere", "--vist nowhere"),
        ("generate --model {model} --data nowhere --out o", "vst prepare"),
        ("generate --model {model} --data {data} --out {model}/model.json", "model.json: is there already"),
        ("generate --model {model} --data {data} --out .", "is a folder"),
        ("generate --model {model} --data {data} --out pipe", "pipe: is a device or a pipe"),
        ("evaluate --predictions a --predictions b --references c", "--predictions is given 2 times"),
        ("prepare --config default --data d --stories a --stories b", "--stories is given 2 times"),
        ("evaluate --predictions nowhere --references nowhere", "nowhere: No such file"),
    ],
)
def test_a_mistake_is_one_line_that_names_it(vst, model, data, tmp_path, monkeypatch, command, named):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("pipe")
    status, out, err = vst(*(word.format(model=model, data=data) for word in command.split()))
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert named in err
