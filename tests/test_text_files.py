"""Each kind of text file, saved as editors and other programs save it, reads as the clean one does."""

import gzip
import json
import random
import unicodedata

import pytest

from tests.test_readers import IDS, ROWS
from vst_jax import UserError
from vst_jax.data import conceptnet, image_chat, own_stories, vist
from vst_jax.data.corpus import read_tags
from vst_jax.evaluation import layouts
from vst_jax.storage.files import read_json

TEXT = "le café <mask> </s> était 美味しい ."
ANNOTATIONS = [
    {
        "story_id": str(story),
        "album_id": "5",
        "photo_flickr_id": str(place),
        "worker_arranged_photo_order": place,
        "text": f"{TEXT} {story}",
    }
    for story in (9, 10)
    for place in range(3)
]
# The file, its values, and its reader.
FILES = {
    "stories": (
        "sis/val.story-in-sequence.json",
        [{"annotations": [[row] for row in ANNOTATIONS]}],
        lambda path: vist.read_stories(path.parents[1], "val"),
    ),
    "captions": (
        "dii/val.description-in-isolation.json",
        [{"annotations": [[row] for row in ANNOTATIONS]}],
        lambda path: vist.read_captions(path.parents[1], "val"),
    ),
    "chat": (
        "train.json",
        [[{"image_hash": "5", "dialog": [["Calm", TEXT]]}]],
        lambda path: image_chat.read(path.parent),
    ),
    "tags": ("tags.json", [{"5": ["café", "Boats"]}], read_tags),
    "own": ("own.jsonl", [{"photos": ["a/b.jpg"], "sentences": [TEXT]}] * 2, own_stories.read),
    "predictions": ("told.jsonl", [{"album_id": "5", "text": TEXT, "photos": ["5"]}] * 2, layouts.read),
    "references": ("references.json", [{"5": [TEXT]}], layouts.read),
}
SAVINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf and blank lines": lambda text: ("\r\n" + text.replace("\n", "\r\n \r\n") + "\r\n\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "decomposed accents": lambda text: unicodedata.normalize("NFD", text).encode(),
    "ids as numbers": lambda text: text.replace(': "5"', ": 5").replace('["5"]', "[5.0]").encode(),
    "line breaks in a text": lambda text: text.replace(" <mask>", r"\n\u00a0<mask>").encode(),
}


def write(root, kind, saving=str.encode, values=None):
    name, clean, read = FILES[kind]
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_bytes(saving("\n".join(json.dumps(value, ensure_ascii=False) for value in values or clean)))
    return read(root / name)


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("kind", FILES)
def test_a_file_saved_another_way_reads_the_same(tmp_path, kind, saving):
    clean = write(tmp_path, kind)
    assert "café" in str(clean)
    assert write(tmp_path, kind, SAVINGS[saving]) == clean


@pytest.mark.parametrize("kind", FILES)
def test_a_file_in_an_old_code_page_or_cut_short_is_named(tmp_path, kind):
    for saving in (lambda text: text.encode("cp1252", "replace"), lambda text: text.encode()[:-3]):
        with pytest.raises(UserError, match=f"{FILES[kind][0]}: not valid JSON"):
            write(tmp_path, kind, saving)


@pytest.mark.parametrize("kind", ["stories", "captions"])
def test_annotations_may_be_shuffled_and_unwrapped(tmp_path, kind):
    shuffled = random.Random(1).sample(ANNOTATIONS, len(ANNOTATIONS))
    assert (
        write(tmp_path, kind)
        == write(tmp_path, kind, values=[{"annotations": shuffled}])
        == write(tmp_path, kind, values=[shuffled[::-1]])
    )


def test_a_users_photos_are_found_from_the_file_with_either_slash(tmp_path):
    _, files = write(tmp_path, "own", lambda text: text.replace("a/b", r"a\\b").encode())
    assert set(files.values()) == {tmp_path / "a/b.jpg"}


def test_a_key_that_comes_twice_is_refused_and_half_a_surrogate_is_not(tmp_path):
    (tmp_path / "a.json").write_text('{"5": ["a"], "5": ["b"]}')
    with pytest.raises(UserError, match="key '5' comes twice"):
        read_json(tmp_path / "a.json")
    (tmp_path / "a.json").write_text(r'{"5": ["fun \ud83d"]}')
    assert layouts.read(tmp_path / "a.json")[0].text == "fun ?"


def test_conceptnet_is_known_by_its_content_and_not_its_name(tmp_path):
    text = "\r\n".join(["", *ROWS]).encode("utf-8-sig")
    for name, content in (("unpacked.csv.gz", text), ("packed.csv", gzip.compress(text))):
        (tmp_path / name).write_bytes(content)
        assert conceptnet.read_edges(tmp_path / name, IDS).tolist() == [[0, 2], [1, 2]]
