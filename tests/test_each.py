"""`vst tell --each`, which tells many albums into one file."""

import json
import shutil

import pytest

from tests.processes import Processes
from vst_jax import Storyteller, UserError
from vst_jax.cli.main import run
from vst_jax.photos.manifest import list_entries
from vst_jax.storage import result_lines


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_manifest(path, rows):
    path.write_text("".join(json.dumps(row) + "\r\n" for row in rows), "utf-8-sig")
    return path


def test_a_file_cut_at_any_byte_is_continued_with_its_whole_results(tmp_path):
    path = tmp_path / "out.jsonl"
    with result_lines.continued(path, "sentences") as lines:
        lines.add("a", {"sentences": ["李."]})
        lines.add("b", {"error": "no photos"})
        lines.add("c", {"sentences": []})
    whole = path.read_bytes()
    for size in range(len(whole) + 1):
        path.write_bytes(whole[:size])
        expected = ["a"] * (size >= whole.index(b"\n")) + ["c"] * (size >= len(whole) - 1)
        with result_lines.continued(path, "sentences") as lines:
            assert lines.done == set(expected)
            lines.add("d", {"sentences": []})
        assert [line["id"] for line in lines_of(path)] == [*expected, "d"]


@pytest.mark.parametrize("text", ["my notes", '{"id": "a", "photos": "a"}\n', '{"story_id": "1", "sentences": []}\n'])
def test_a_users_file_and_one_in_use_are_left_alone(tmp_path, text):
    path = tmp_path / "out.jsonl"
    path.write_text(text)
    with pytest.raises(UserError, match="did not write line 1"), result_lines.continued(path, "sentences"):
        pass
    assert path.read_text() == text
    with result_lines.continued(path, "sentences", overwrite=True):
        with pytest.raises(UserError, match="another run"), result_lines.continued(path, "sentences"):
            pass
        assert not path.read_text()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"id": 7, "photos": "a"}, {"id": "7", "photos": "b"}], "2 albums have the id '7'"),
        ([{"photos": "a"}], 'album 1 needs an "id"'),
        ([{"id": "a", "photos": [1]}], 'needs "photos"'),
        ([{"id": "a", "photos": "a", "note": "with Ana"}], "'note', which is none of"),
        ([{"id": "a", "photos": "a", "about": 40}], "must be texts"),
        ([[]], "holds no albums"),
    ],
)
def test_a_wrong_manifest_is_refused_before_any_work(tmp_path, rows, message):
    with pytest.raises(UserError, match=message):
        list_entries(write_manifest(tmp_path / "albums.jsonl", rows))


@pytest.mark.slow
def test_bad_albums_are_recorded_and_tried_again_and_the_rest_are_told_as_by_themselves(model, album, tmp_path, capsys):
    photos = [shutil.copy(photo, tmp_path) for photo in album]
    names = [photo.name for photo in album]
    (tmp_path / "cut.png").write_bytes(album[0].read_bytes()[:100])
    rows = [
        {"id": "whole", "photos": names},
        {"id": "damaged", "photos": ["cut.png", names[1]]},
        {"id": "voiced", "photos": names, "persona": "lively"},
        {"id": "short", "photos": names[:1]},
        {"id": 5, "photos": names[1:]},
    ]
    out = tmp_path / "out.jsonl"
    manifest = write_manifest(tmp_path / "albums.jsonl", rows)
    command = ["tell", f"--model={model}", f"--each={manifest}", f"--out={out}", "--include=boat@2"]
    assert run(command) == 2
    assert "3 of 5 albums have no story" in capsys.readouterr().err
    by_id = {line["id"]: line for line in lines_of(out)}
    assert "cut.png" in by_id["damaged"]["error"]
    assert "boat@2 names no photo" in by_id["short"]["error"]
    assert by_id["5"]["sentences"] == Storyteller.load(model).tell(photos[1:], include="boat@2").sentences

    told = [line for line in lines_of(out) if "sentences" in line]
    shutil.copy(album[0], tmp_path / "cut.png")
    write_manifest(manifest, rows[:2])
    assert run(command) == 0
    assert run([*command, "--overwrite", "--persona=nobody"]) == 2
    assert lines_of(out)[:-1] == told
    assert len(lines_of(out)[-1]["sentences"]) == 2


@pytest.mark.slow
def test_a_killed_run_on_two_devices_goes_on_and_tells_each_album_once(model, album, tmp_path):
    for number in range(150):
        (folder := tmp_path / f"albums/day {number}").mkdir(parents=True)
        for photo in album:
            shutil.copy(photo, folder)
    out = tmp_path / "out.jsonl"
    command = ["tell", f"--model={model}", f"--each={tmp_path}/albums", f"--out={out}"]
    first = Processes(command, devices=2)
    first.wait_for(lambda: out.exists() and b"\n" in out.read_bytes())
    first.finish(0)
    assert out.read_bytes().count(b"\n") < 150
    Processes(command, devices=2).succeed()
    assert [line["id"] for line in lines_of(out)] == [f"day {number}" for number in range(150)]
    assert all("wave" in line["text"] or "boat" in line["text"] for line in lines_of(out))
