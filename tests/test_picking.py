"""From a phone's folder to the photos of a story, and its chapters."""

import datetime
import itertools
import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFilter

from tests.test_albums import CAT, COFFEE, save
from tests.test_starter import load_bundled
from tests.test_storyteller import photos_of
from vst_jax import Storyteller, UserError, report
from vst_jax.cli.main import run
from vst_jax.concepts.tagger import unit
from vst_jax.config import SIGLIP
from vst_jax.data.embedders import PhotoEmbedder, TextEmbedder
from vst_jax.photos.looks import Look
from vst_jax.storage.files import cache_dir
from vst_jax.storytelling import documents
from vst_jax.storytelling.chapters import divide_by_day
from vst_jax.storytelling.coverage import stretches
from vst_jax.training import smoke
from vst_jax.types.windows import Role, split_album

HIKE = sorted(Path(__file__).parents[1].glob("examples/hike/*.jpg"))
MAY = [datetime.date(2024, 5, day) for day in range(1, 32)]


@pytest.fixture(scope="module")
def teller(model):
    return Storyteller.load(model)


def scene(number):
    """A sharp picture that is like no other."""
    return Image.fromarray(np.random.default_rng(number).integers(0, 256, (8, 8, 3), np.uint8)).resize((64, 64), 0)


def trip(folder, counts):
    """Saves a number of photos for each day, ten minutes apart, in two subfolders whose names repeat."""
    clocks = [
        datetime.datetime(2024, 5, day, 8) + datetime.timedelta(minutes=10 * step)
        for day, count in enumerate(counts, 3)
        for step in range(count)
    ]
    return [
        save(folder / f"phone{number % 2}/IMG_{number // 2}.png", f"{clock:%Y:%m:%d %H:%M:%S}", picture=scene(number))
        for number, clock in enumerate(clocks)
    ]


def by_name(left_out):
    return {Path(path).name: reason for path, reason in left_out.items()}


def test_flawed_shots_and_all_but_the_sharpest_of_a_burst_are_left_out_unless_they_are_named(teller, tmp_path):
    save(tmp_path / "1.jpg", "09:00:00", picture=COFFEE.filter(ImageFilter.GaussianBlur(0.6)))
    save(tmp_path / "2.jpg", "09:00:01")
    save(tmp_path / "3.jpg", "09:00:02", picture=COFFEE.filter(ImageFilter.GaussianBlur(0.5)))
    save(tmp_path / "4.jpg", "10:00:00", picture=scene(4).filter(ImageFilter.GaussianBlur(2.5)))
    save(tmp_path / "5.jpg", "11:00:00", picture=Image.new("RGB", (96, 64), (9, 7, 7)))
    save(tmp_path / "Screenshot_1.png", "12:00:00", picture=scene(6))
    save(tmp_path / "later/7.jpg", "13:00:00", picture=CAT)
    save(tmp_path / "later/8.jpg", "14:00:00")
    story = teller.tell(tmp_path)
    assert story.photos == [str(tmp_path / "2.jpg"), str(tmp_path / "later/7.jpg")]
    assert by_name(story.left_out) == dict.fromkeys(("1.jpg", "3.jpg", "8.jpg"), "too like another photo") | {
        "4.jpg": "blurred",
        "5.jpg": "blank",
        "Screenshot_1.png": "a screenshot or a document",
    }
    files = sorted(tmp_path.rglob("*.*"))
    assert teller.pick(files, 2).photos == files
    with_named = teller.pick([tmp_path, tmp_path / "4.jpg", tmp_path / "1.jpg", HIKE[0]])
    assert [path.name for path in with_named.photos] == ["1.jpg", "4.jpg", "7.jpg", HIKE[0].name]


def test_a_named_file_takes_the_place_of_its_shot_however_it_is_spelled(teller, tmp_path):
    for name, clock, picture in [
        ("1.jpg", "09:00:00", CAT),
        ("1-edited.jpg", None, CAT),
        ("2.jpg", "10:00:00", COFFEE),
    ]:
        save(tmp_path / "trip" / name, clock, picture=picture)
    picked = teller.pick([tmp_path / "trip", tmp_path / "trip/../trip/1.jpg"])
    assert [path.name for path in picked.photos] == ["1.jpg", "2.jpg"]


def test_a_folder_of_flawed_shots_alone_is_still_told(teller, tmp_path):
    files = [save(tmp_path / f"Screenshot {number}.png", picture=scene(number)) for number in range(3)]
    assert teller.pick(tmp_path).photos == files


def test_a_large_folder_is_covered_with_few_embeddings_and_then_with_none(teller, tmp_path, monkeypatch):
    files = trip(tmp_path, [80, 3, 37])
    (tmp_path / "empty.jpg").touch()
    files[5].write_bytes(files[5].read_bytes()[:-200])
    save(files[5].with_stem("IMG_2 copy"), picture=scene(5))
    embedded = []
    embed = PhotoEmbedder.embed_pixels
    monkeypatch.setattr(PhotoEmbedder, "embed_pixels", lambda self, rows: embedded.extend(rows) or embed(self, rows))
    story = teller.tell(tmp_path, pick=8)
    places = [files.index(Path(photo)) for photo in story.photos]
    assert places == sorted(places)
    assert len(places) == 8
    assert max(np.diff([0, *places, len(files)])) < len(files) / 3
    assert any(80 <= place < 83 for place in places)
    assert [name for name, reason in by_name(story.left_out).items() if reason == "damaged"] == [
        "IMG_2.png",
        "empty.jpg",
    ]
    assert len(story.left_out) == len(files) + 2 - 8
    assert 8 <= len(embedded) < len(files) / 3

    embedded.clear()
    looked_at = []
    look = Look.of
    monkeypatch.setattr(Look, "of", lambda photo: looked_at.append(photo) or look(photo))
    assert teller.tell(tmp_path, pick=8) == story
    assert (embedded, set(looked_at) - {files[5].with_stem("IMG_2 copy")}) == ([], {files[5]})


def test_the_cache_is_private_and_follows_a_file_that_changes(teller, album, tmp_path):
    photo = tmp_path / "a.bmp"
    for source in album[:2]:
        Image.open(source).save(photo)
        np.testing.assert_allclose(teller.tell(photo).seen.features, teller.tell(Image.open(source)).seen.features)
    assert (cache_dir() / "photos").stat().st_mode & 0o077 == 0


def test_a_damaged_photo_of_a_small_folder_and_a_wrong_count_are_errors(teller, tmp_path):
    files = trip(tmp_path, [3])
    for count in (0, 51, "3", 2.5):
        with pytest.raises(UserError, match="pick is"):
            teller.tell(tmp_path, pick=count)
    files[1].write_bytes(files[1].read_bytes()[:-200])
    with pytest.raises(UserError, match=r"phone1/IMG_0\.png"):
        teller.tell(tmp_path)


def test_days_are_chapters_of_one_story_that_can_be_saved_moved_and_mended(teller, model, tmp_path, capsys):
    trip(tmp_path / "trip", [7, 3, 9])
    command = ["tell", f"--model={model}"]
    assert run([*command, str(tmp_path / "trip"), "--json", "--pick=12"]) == 0
    saved = json.loads(capsys.readouterr().out)
    titles = ["Friday 3 May 2024", "Saturday 4 May 2024", "Sunday 5 May 2024"]
    assert len(saved["sentences"]) == 12
    assert [chapter["title"] for chapter in saved["chapters"]] == titles

    shutil.move(tmp_path / "trip", tmp_path / "moved")
    story = teller.reopen(saved, tmp_path / "moved")
    assert story.photos == [photo.replace("/trip/", "/moved/") for photo in saved["photos"]]
    assert story.to_dict() | {"photos": None, "tags": None} == saved | {"photos": None, "tags": None}
    firsts = {span.places[0] + 1 for span in story.seen.spans}
    assert firsts >= {chapter.first_photo for chapter in story.chapters}
    assert [role for span in story.seen.spans for role in span.roles] == [Role.OPENS, *[Role.GOES_ON] * 10, Role.CLOSES]
    page = report.story_page(teller.retell(story, redo=[2]), plain=True)
    assert all(f"<h2>{title}</h2>" in page for title in titles)

    (tmp_path / "a.json").write_text(json.dumps(saved))
    assert run([*command, str(tmp_path / "moved"), f"--keep={tmp_path}/a.json", "--plain"]) == 0
    printed = capsys.readouterr().out.split("\n\n")
    assert printed[::2][:3] == titles
    saved["chapters"][1]["first_photo"] = 13
    with pytest.raises(UserError, match="first_photo must rise"):
        teller.reopen(saved, tmp_path / "moved")


def test_with_a_lead_in_each_passage_is_still_its_own_photos_and_mending_keeps_the_rest(model):
    teller = Storyteller.load(model, lead_in=True)
    things = smoke.PLACES["farm"] + smoke.PLACES["farm"][:4]
    story = teller.tell(photos_of(things))
    assert [len(span.places) for span in story.seen.spans] == [4, 3, 3]
    assert sum(thing in passage for thing, passage in zip(things, story.sentences, strict=True)) >= 9
    assert [passage.startswith("We went") for passage in story.sentences] == [True] + [False] * 9
    mended = teller.retell(story, redo=[5])
    assert [old != new for old, new in zip(story.sentences, mended.sentences, strict=True)] == [
        at == 4 for at in range(10)
    ]


@given(st.integers(1, 50), st.sets(st.integers(0, 49)))
def test_windows_keep_to_their_chapters_and_leave_room_for_a_lead_in(count, starts):
    first, *later = (span.places for span in split_album(range(count), sorted(starts), lead_in=True))
    assert list(itertools.chain(first, *later)) == list(range(count))
    assert len(first) <= 5
    assert all(1 <= len(places) <= 4 for places in later)
    assert all(starts.isdisjoint(places[1:]) for places in (first, *later))


def test_a_watched_story_arrives_window_by_window_and_is_the_same(teller, album):
    photos = [*album, *album[::-1], *album[:2]]
    steps = []
    story = teller.tell(photos, seed=3, watch=steps.append)
    assert steps == [dict(enumerate(story.sentences[:count], 1)) for count in (4, 8, 12)]
    assert story == teller.tell(photos, seed=3)


@given(
    st.lists(st.sampled_from([0, 1, 90, 4000, 70_000, math.inf]), max_size=60),
    st.integers(1, 50),
)
def test_stretches_divide_all_the_photos_and_keep_days_apart_if_they_can(pauses, count):
    days = list(itertools.accumulate((pause == 70_000 for pause in pauses), initial=0))
    parts = stretches(pauses, days, count)
    assert len(parts) == min(count, len(days))
    assert all(parts)
    assert list(itertools.chain(*parts)) == list(range(len(days)))
    if count >= len(set(days)):
        assert all(days[part[0]] == days[part[-1]] for part in parts)


def test_a_busy_hour_does_not_crowd_out_the_rest_of_the_day():
    parts = stretches([6] * 600 + [1800] * 19, [None] * 620, 10)
    assert 4 <= sum(part.start >= 600 for part in parts) <= 6


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        ([0, 0, 0], []),
        ([None, None], []),
        ([1, 1, 0, 0], []),
        ([0, 0, 1], []),
        ([None, 0, 1, None], [("Wednesday 1 May 2024", [0, 1]), ("Thursday 2 May 2024", [2, 3])]),
        ([0, 1, 2, 2, 8], [("1 to 2 May 2024", [0, 1]), ("3 to 9 May 2024", [2, 3, 4])]),
    ],
)
def test_a_chapter_is_a_day_but_never_one_photo(days, expected):
    assert divide_by_day([None if day is None else MAY[day] for day in days]) == expected


def test_real_photos_are_sharp_and_a_shaken_or_defocused_one_is_not():
    sharp = [Look.of(photo).sharpness for photo in (*HIKE, skimage.data.moon(), skimage.data.chelsea())]
    defocused = [Look.of(Image.open(photo).resize((500, 375)).filter(ImageFilter.GaussianBlur(3))) for photo in HIKE]
    assert min(sharp) > 2.5
    assert max(look.sharpness for look in (*defocused, Look.of(skimage.data.clock()))) < 2


@pytest.mark.slow
def test_the_bundled_model_leaves_out_papers_screens_and_a_retake(tmp_path):
    teller = load_bundled("fast")
    for number, photo in enumerate(HIKE):
        save(tmp_path / photo.name, f"1{number}:00:00", picture=Image.open(photo))
    dogs = Image.open(HIKE[0])
    save(tmp_path / "retake.jpg", "10:00:20", picture=dogs.crop((dogs.width // 9, dogs.height // 9, *dogs.size)))
    save(tmp_path / "paper.jpg", "11:30:00", picture=Image.fromarray(skimage.data.page()))
    screen = Image.new("RGB", (390, 800), "white")
    for row, word in enumerate(["Settings", "Wi-Fi", "Bluetooth", "Battery", "Notifications", "Sounds", "Display"]):
        ImageDraw.Draw(screen).text((20, 40 + 90 * row), f"{word}  >", "black", font_size=30)
    save(tmp_path / "IMG_7.png", "12:30:00", picture=screen)
    assert by_name(teller.pick(tmp_path).left_out) == {
        "retake.jpg": "too like another photo",
        "paper.jpg": "a screenshot or a document",
        "IMG_7.png": "a screenshot or a document",
    }

    stored = safetensors.numpy.load_file(documents.VECTORS)
    assert stored.keys() == {*documents.DOCUMENTS, *documents.PHOTOS}
    anew = TextEmbedder(SIGLIP, "float32")(list(stored))
    np.testing.assert_allclose(unit(np.stack(list(stored.values()))), unit(anew), atol=1e-4)
