import gzip
import json

import pytest

from vst_jax import UserError
from vst_jax.data import conceptnet, vist

ROWS = [
    "/a/1\t/r/AtLocation\t/c/en/wave/n/wikt/en_1\t/c/en/beach\t{}",
    "/a/2\t/r/RelatedTo\t/c/en/beach\t/c/en/waves\t{}",
    "/a/3\t/r/Synonym\t/c/de/sand\t/c/en/beach\t{}",
    "/a/4\t/r/RelatedTo\t/c/en/sand\t/c/en/sand_castle\t{}",
    "/a/5\t/r/RelatedTo\t/c/en/sand/n\t/c/en/wave\t{}",
]
IDS = {"beach": 0, "sand": 1, "wave": 2}


def test_conceptnet_plain_or_gzipped_keeps_english_edges_between_known_words(tmp_path):
    (tmp_path / "a.csv").write_text("\n".join(ROWS))
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress("\r\n".join([*ROWS, "", ""]).encode()))
    for name in ("a.csv", "a.csv.gz"):
        assert conceptnet.read_edges(tmp_path / name, IDS).tolist() == [[0, 2], [1, 2]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cut.csv.gz", gzip.compress("\n".join(ROWS).encode(), mtime=0)[:-20], "cut.csv.gz: Compressed file ended"),
        ("commas.csv", b"a,b,c,d,e", "commas.csv: line 1 lacks"),
    ],
)
def test_a_bad_conceptnet_file_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        conceptnet.read_edges(tmp_path / name, IDS)


def test_the_official_conceptnet_excerpt(shared):
    edges = conceptnet.read_edges(shared / "conceptnet/official-excerpt.csv", {"test": 0, "quiz": 1, "zebra": 2})
    assert edges.tolist() == [[0, 1]]


def write_sis(root, rows):
    path = vist.stories_file(root, "val")
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"annotations": [[row] for row in rows]}), encoding="utf-8-sig")


def row(order):
    ids = {"story_id": 7, "album_id": "9", "photo_flickr_id": 100 + int(order)}
    return ids | {"worker_arranged_photo_order": order, "text": f" text  {order}\n"}


def test_a_story_is_put_in_numeric_order(tmp_path):
    write_sis(tmp_path, [row("10"), row(0), row("2")])
    (story,) = vist.read_stories(tmp_path, "val")
    assert (story.story_id, story.photo_ids) == ("7", ("100", "102", "110"))
    assert story.sentences == ("text 0", "text 2", "text 10")


@pytest.mark.parametrize(
    ("rows", "message"), [([row(0), row(1) | {"text": None}], "annotation 2 has no text"), ([row(0)] * 2, "story 7")]
)
def test_a_bad_annotation_is_named(tmp_path, rows, message):
    write_sis(tmp_path, rows)
    with pytest.raises(UserError, match=f"val.story-in-sequence.json: {message}"):
        vist.read_stories(tmp_path, "val")


def test_the_slices_counts(shared):
    assert [len(vist.read_stories(shared / "vist", split)) for split in ("train", "val", "test")] == [5582, 304, 616]
