"""Nothing that the product did not write is deleted or replaced, and nothing that it writes names a local path."""

import json
import shutil
import stat

import pytest

from tests.processes import SHORT, contents
from vst_jax import Inspector, Storyteller, UserError, recipes
from vst_jax.cli.main import run
from vst_jax.config.settings import differences, portable
from vst_jax.data.dataset import Prepared
from vst_jax.formats.model_folder import STARTER, ModelFolder
from vst_jax.storage import outputs
from vst_jax.storage.files import read_json, write_json

# The names of the settings that format version 1 stored, for each group that has gained or lost some since.
VERSION_1_NAMES = {
    "data": """backbone siglip dtype caption_splits tags tag_min_count tag_prior tag_examples candidates min_count
        conceptnet associations ranked lexicon_from image_chat bert""",
    "selector": """kind start_from width heads layers dropout feature_noise loss pairs lambda_c lambda_i cliques
        schedule""",
    "cliques": "tau tau_step tau_floor min_size max_size min_cliques budget distinct cover",
    "classifier": "personas start_from clusters count reads layers negatives width filters dropout schedule",
    "writer": """kind start_from base lora_rank concepts tags photo_marks prune_tokens dropout feature_noise
        concept_mask concept_replace planned shorten voices story_repeats max_tokens projection_schedule schedule""",
    "ranking": "expected shown absent mistaken repeated unknown length heard",
    "decoding": """method temperature top_p beams length_penalty no_repeat_ngram repeat_penalty plan_boost boosted_tags
        min_words candidates strength placeholders dtype""",
}


def version_1_group(name, settings):
    return {setting: settings[setting] for setting in VERSION_1_NAMES[name].split()}


def version_1_recipe(recipe):
    """Returns a stored recipe of MCSM and BART as format version 1 had it."""
    old = recipe | {name: version_1_group(name, recipe[name]) for name in VERSION_1_NAMES if name != "cliques"}
    old["selector"]["cliques"] = version_1_group("cliques", recipe["selector"]["cliques"])
    old["selector"]["hints"] = recipe["selector"]["node_features"]
    old["writer"]["preset_lessons"] = recipe["writer"]["preset_examples"]
    # Every selector and writer also had the settings of all the others.
    old["selector"] |= {"picks": 2, "threshold": 0.8}
    old["writer"] |= {"width": 32, "heads": 4, "vocabulary": 28_000, "blinding": []}
    old["writer"] |= {"embedding": 256, "persona": "none", "alpha": 0.5}
    return old


def write_text(path, text, overwrite=False):
    with outputs.text_file(path, overwrite) as write:
        write(text)


def visible(folder):
    return {name: content for name, content in contents(folder).items() if name != ".written.json"}


def write_folder(path, *names, overwrite=False):
    with outputs.folder(path, "m", overwrite) as draft:
        (draft / "sub").mkdir()
        for name in names:
            (draft / name).write_text("ours")


def test_a_file_is_replaced_while_it_is_as_we_wrote_it_and_keeps_its_mode_and_its_link(tmp_path):
    path, link = tmp_path / "told.jsonl", tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    for target in (path, path, link):
        write_text(target, '{"a": "é"}\n{"a": 2}\n')
    assert [json.loads(line) for line in path.read_text("utf-8").splitlines()] == [{"a": "é"}, {"a": 2}]
    assert (stat.S_IMODE(path.stat().st_mode), link.is_symlink()) == (0o600, True)
    edited = path.read_bytes().replace(b"2", b"3")
    for theirs in (edited, b"\n", b" " * 99):
        path.write_bytes(theirs)
        for target in (path, link):
            with pytest.raises(UserError, match=f"{target.name}: is there already.*--overwrite"):
                write_text(target, "[]")
        assert contents(tmp_path) == {"told.jsonl": theirs, "link": theirs}
    write_text(link, "[]", overwrite=True)
    assert read_json(path) == []


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    with pytest.raises(UserError, match="is there already"), outputs.text_file(tmp_path / "a") as write:
        (tmp_path / "a").write_text("mine")
        write("[]")
    assert contents(tmp_path) == {"a": b"mine"}


def test_a_folder_loses_only_our_own_earlier_files(tmp_path):
    mine = {"b": b"mine", "sub/README": b"mine"}
    (tmp_path / "sub").mkdir()
    for name, text in mine.items():
        (tmp_path / name).write_bytes(text)
    write_folder(tmp_path, "m", "a", "sub/1")
    (tmp_path / "m").chmod(0o600)
    (tmp_path / "a").write_text("OURS")
    write_folder(tmp_path, "m", "sub/2")
    assert visible(tmp_path) == mine | {"m": b"ours", "a": b"OURS", "sub/2": b"ours"}
    assert stat.S_IMODE((tmp_path / "m").stat().st_mode) == 0o600


def test_a_strangers_file_of_one_of_our_names_needs_overwrite(tmp_path):
    (tmp_path / "a").write_text("mine")
    with pytest.raises(UserError, match="a: is there already"):
        write_folder(tmp_path, "m", "a")
    assert contents(tmp_path) == {"a": b"mine"}
    write_folder(tmp_path, "m", "a", overwrite=True)
    assert visible(tmp_path) == {"a": b"ours", "m": b"ours"}
    (tmp_path / "m").write_text("edit")
    with pytest.raises(UserError, match="m: is there already"):
        write_folder(tmp_path, "m", "a")


def test_a_failure_leaves_the_earlier_folder_and_one_cut_short_is_finished_by_the_next_run(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    write_folder(tmp_path / "old", "m", "a")
    for name in ("old", "new"):
        with pytest.raises(KeyboardInterrupt), outputs.folder(tmp_path / name, "m"):
            interrupt()
    assert sorted(path.name for path in tmp_path.rglob("*")) == [".written.json", "a", "m", "old"]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "move", interrupt)
        write_folder(tmp_path / "old", "m", "a")
    assert not (tmp_path / "old/m").exists()
    write_folder(tmp_path / "old", "m", "b")
    assert sorted(path.name for path in tmp_path.rglob("*")) == [".written.json", "b", "m", "old"]


def test_commands_replace_their_own_files_and_the_users_only_with_overwrite(model, data, album, tmp_path, capsys):
    theirs = {"photo.png": album[0].read_bytes(), "index.html": b"<!doctype html>mine", "told.json": b'{"1": ["a"]}'}
    for name, content in theirs.items():
        (tmp_path / name).write_bytes(content)
    generate, tell = ["generate", f"--model={model}", f"--data={data}"], ["tell", str(album[0]), f"--model={model}"]
    for name in theirs:
        for command in ([*generate, "--out"], [*generate, f"--out={tmp_path}/new", "--html"], [*tell, "--html"]):
            assert run([*command, str(tmp_path / name)]) == 2
            assert f"{name}: is there already" in capsys.readouterr().err
    assert run([*tell, f"--html={tmp_path}/photo.png/a.html"]) == 1
    assert contents(tmp_path) == theirs
    for command in ([*tell, f"--html={tmp_path}/index.html"], [*generate, f"--out={tmp_path}/told.json"]):
        assert run([*command, "--overwrite"]) == run(command) == 0
    assert len((tmp_path / "told.json").read_text().splitlines()) == 8


@pytest.mark.slow
def test_a_smoke_run_keeps_the_users_files_names_no_path_and_can_be_moved(tmp_path, album):
    first, moved = tmp_path / "first", tmp_path / "moved"
    mine = ["data/generated/vist/mine.png", "data/prepared/README", "model/selector.txt", "data/prepared/stories/NOTES"]

    def add(name):
        (first / name).parent.mkdir(parents=True, exist_ok=True)
        (first / name).write_text("mine")

    add(mine[0])
    command = ["train", *SHORT, "--config.selector.schedule.epochs=0.2", "--config.writer.schedule.epochs=0.2"]
    assert run([*command, f"--workdir={first}"]) == 0
    for name in mine[1:]:
        add(name)
    before = contents(first / "model")
    naming_a_path = {name.split("/")[0] for name, content in contents(first).items() if bytes(tmp_path) in content}
    assert naming_a_path <= {"checkpoints"}  # Orbax notes where it wrote, and never reads that.

    first.rename(moved)
    bases = [f"--config.data.{role}={moved}/data/generated/siglip" for role in ("backbone", "siglip")]
    again = ["prepare", "--config=smoke", "--config.generated_corpus=false", *bases, f"--data={moved}/data"]
    assert run([*again, f"--vist={moved}/data/generated/vist"]) == run([*command, f"--workdir={moved}"]) == 0
    assert [(moved / name).read_text() for name in mine] == ["mine"] * 4
    assert contents(moved / "model") == before
    alone = (moved / "model").rename(tmp_path / "alone")
    shutil.rmtree(moved)
    assert len(Storyteller.load(alone).tell(album).sentences) == 5


def test_a_tuned_model_and_its_run_do_not_say_where_the_package_is_installed(tmp_path):
    model, recipe = ModelFolder.load(STARTER), recipes.load("finetune")
    model.recipe = recipe
    model.save(tmp_path)
    assert str(STARTER.parent) in repr(recipe)
    assert str(STARTER.parent) not in (tmp_path / "model.json").read_text() + repr(portable(recipe))
    elsewhere = recipes.load("finetune")
    elsewhere.writer.start_from = "/home/someone/venv/vst_jax/starter/writer.safetensors"
    assert not differences(elsewhere, recipe)


def test_a_copied_base_model_brings_neither_its_paths_nor_the_users_other_files(model, data, tmp_path):
    base, stored = shutil.copytree(data / "generated/bart", tmp_path / "bart"), ModelFolder.load(model)
    write_json(base / "config.json", read_json(base / "config.json") | {"_name_or_path": "/home/someone/bart"})
    write_json(base / "my.json", "/home/someone")
    stored.recipe.writer.base = str(base)
    stored.save(tmp_path / "model")
    assert not [name for name, content in contents(tmp_path / "model").items() if b"someone" in content]
    assert not differences(ModelFolder.load(tmp_path / "model").recipe, stored.recipe)


@pytest.mark.slow
def test_a_workdir_its_data_and_its_model_in_format_version_1_open_and_resume(short_run, data, album, tmp_path):
    workdir, old_data = shutil.copytree(short_run, tmp_path / "run"), shutil.copytree(data, tmp_path / "data")
    siglip = dict.fromkeys(("backbone", "siglip"), str(old_data / "generated/siglip"))
    for path in (workdir / "run.json", workdir / "model/model.json", old_data / "prepared/prepared.json"):
        manifest = {key: value for key, value in read_json(path).items() if key not in ("inputs", "writer_base")}
        if "recipe" in manifest:
            manifest["recipe"] = version_1_recipe(manifest["recipe"])
            manifest["recipe"]["data"] |= siglip
            manifest["recipe"]["writer"]["base"] = str(old_data / "generated/bart")
        else:
            manifest["config"] = version_1_group("data", manifest["config"]) | siglip
        write_json(path, manifest | {"format_version": 1})
    shutil.rmtree(workdir / "model/base")
    for newer in (".written.json", "README.md"):
        (workdir / "model" / newer).unlink()
    assert Prepared.open(old_data).fingerprint == Prepared.open(data).fingerprint
    assert Inspector.load_checkpoints(workdir, old_data)
    assert Storyteller.load(workdir / "model").tell(album) == Storyteller.load(short_run / "model").tell(album)
    shutil.rmtree(workdir / "checkpoints/writer")
    assert run(["train", *SHORT, f"--data={old_data}", f"--workdir={workdir}"]) == 0
    assert contents(workdir / "model") == contents(short_run / "model")
