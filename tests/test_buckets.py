"""`gs://` paths, through gcsfs and a stand-in for Cloud Storage on loopback that is never shown a credential."""

import json
import time

import fsspec
import pytest

from tests.processes import SHORT, assert_same_run
from tests.servers import Storage, serving
from vst_jax import UserError
from vst_jax.cli.main import run
from vst_jax.storage import buckets, outputs
from vst_jax.storage.files import as_path, on_disk, replacing
from vst_jax.training.checkpoints import Checkpoints
from vst_jax.training.workdir import open_workdir


@pytest.fixture(scope="module", autouse=True)
def storage():
    with serving(Storage, objects={}, strange=[]) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("STORAGE_EMULATOR_HOST", f"http://{server.address}")
        patch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")  # That client speaks gRPC.
        patch.setenv("GCSFS_NO_TELEMETRY", "1")
        for name in ("HOST", "ROOT", "IP"):  # So a look-up, if there were one, would land here and be seen.
            patch.setenv(f"GCE_METADATA_{name}", server.address)
        patch.setitem(fsspec.config.conf, "gcs", {"token": "anon"})
        patch.setattr(buckets, "HEARTBEAT", 0.5)
        yield server
        assert not server.strange


@pytest.mark.slow
def test_a_run_with_everything_in_a_bucket_resumes_and_is_scored(storage, data, short_run, capsys, monkeypatch):
    buckets.upload(data / "generated/siglip", as_path("gs://bucket/data/generated/siglip"))
    buckets.upload(data / "generated/bart", as_path("gs://bucket/data/generated/bart"))
    bases = [f"--config.data.{role}=gs://bucket/data/generated/siglip" for role in ("backbone", "siglip")]
    prepare = ["prepare", "--config=smoke", "--config.generated_corpus=false", *bases, "--data=gs://bucket/data"]
    assert run([*prepare, f"--vist={data}/generated/vist"]) == 0

    command, save = ["train", *SHORT, "--data=gs://bucket/data", "--workdir=gs://bucket/my run"], Checkpoints.save

    def interrupted(self, step, *rest, **more):
        if step == 8:
            raise KeyboardInterrupt
        save(self, step, *rest, **more)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", interrupted)
        assert run(command) == 130
    storage.objects["my run/checkpoints/selector/8/manifest.ocdbt"] = b"an upload cut short", 1
    assert run(command) == 0
    workdir = on_disk("gs://bucket/my run")
    assert_same_run(workdir, short_run)
    assert {path.name for path in workdir.glob("checkpoints/*/*")} == {"10"}
    assert len(list(workdir.glob("tensorboard/selector/*"))) == 2
    assert not (workdir / ".lock").exists()

    told = "gs://bucket/told.jsonl"
    assert run(["generate", "--model=gs://bucket/my run/model", "--data=gs://bucket/data", f"--out={told}"]) == 0
    capsys.readouterr()
    assert (
        run(["evaluate", f"--predictions={told}", f"--references={data}/generated/vist", "--json", "--nometeor"]) == 0
    )
    assert json.loads(capsys.readouterr().out)["stories"] == 8


def test_a_living_run_keeps_its_workdir_and_a_dead_one_loses_it(storage):
    with open_workdir("gs://bucket/held") as first:
        with pytest.raises(UserError, match="another run is using"), open_workdir("gs://bucket/held"):
            pass
        first.check_held()
        (lease,) = (name for name in storage.objects if name.startswith("held/"))
    storage.objects[lease] = b"", 1
    with open_workdir("gs://bucket/held") as second:
        assert lease not in storage.objects
        for name in [name for name in storage.objects if name.startswith("held/")]:
            while storage.objects.pop(name, None):  # As a run does that takes over from a stalled one.
                time.sleep(0.1)
        with pytest.raises(UserError, match="another run is using"):
            second.check_held()


def test_a_folder_has_its_marker_only_while_it_is_whole_and_its_copy_follows_it(storage):
    for names in ("abm", "mz"):
        with replacing("gs://bucket/folder", "m") as draft:
            draft.mkdir()
            for name in names:
                (draft / name).write_text(names)
        generations = {name: stored[1] for name, stored in storage.objects.items() if name.startswith("folder/")}
        assert max(generations, key=generations.get) == "folder/m"
        assert {path.name: path.read_text() for path in on_disk("gs://bucket/folder").iterdir()} == dict.fromkeys(
            names, names
        )


def test_an_earlier_folder_stays_whole_until_the_new_one_is_and_notes_stay_for_good(storage, monkeypatch):
    def write(*names):
        with outputs.folder("gs://bucket/kept", "m") as draft:
            for name in names:
                (draft / name).write_text("".join(names))

    def stored():
        return {
            name[5:]: data
            for name, (data, _) in storage.objects.items()
            if name.startswith("kept/") and "written" not in name
        }

    def cut_short(source, target):
        upload(source / "m", target / "m")
        raise KeyboardInterrupt

    write("a", "b", "m")
    storage.objects["kept/NOTES"] = b"mine", 1
    before, upload = stored(), buckets.upload
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(buckets, "upload", cut_short)
        write("a", "m")
    assert before.items() <= stored().items()
    write("a", "m")
    assert stored() == {"a": b"am", "m": b"am", "NOTES": b"mine"}


def test_a_file_in_a_bucket_is_replaced_only_if_it_is_ours(storage):
    for text in ("[1]", "[2]"):
        with outputs.text_file("gs://bucket/ours.json") as write:
            write(text)
    assert json.loads(storage.objects["ours.json"][0]) == [2]
    storage.objects["ours.json"] = b"[3]", 1
    with pytest.raises(UserError, match="--overwrite"), outputs.text_file("gs://bucket/ours.json"):
        pass


def test_a_missing_bucket_or_folder_is_one_line(capsys, album):
    assert run(["train", "--config=smoke", "--workdir=gs://other/run"]) == 2
    assert run(["tell", str(album[0]), "--model=gs://bucket/nothing"]) == 2
    first, second = capsys.readouterr().err.splitlines()
    assert "gs://other: no such bucket" in first
    assert "gs://bucket/nothing/model.json: not found" in second
