"""Folders as phones, cameras and exports leave them."""

import logging
import os
import shutil

import pytest
import skimage.data
from PIL import ExifTags, Image, ImageEnhance, PngImagePlugin

from vst_jax import UserError
from vst_jax.data import photo_files
from vst_jax.photos.albums import list_album
from vst_jax.photos.folders import read_folder
from vst_jax.storage.files import write_json

COFFEE, CAT = (Image.fromarray(photo()).resize((96, 64)) for photo in (skimage.data.coffee, skimage.data.chelsea))
TAGS = ExifTags.Base


@pytest.fixture
def folder(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("vst_jax"), "propagate", True)
    caplog.set_level("INFO")
    return tmp_path


def save(path, clock=None, zone=None, picture=COFFEE, tags=None, **options):
    """`clock` is a time of 1 May 2024, or a whole date."""
    own = {TAGS.DateTimeOriginal: clock and (clock if len(clock) > 8 else f"2024:05:01 {clock}")}
    own |= {TAGS.OffsetTimeOriginal: zone} | (tags or {})
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {tag: value for tag, value in own.items() if value and tag != TAGS.DateTime}
    exif.update({tag: value for tag, value in own.items() if tag == TAGS.DateTime})
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, exif=exif.tobytes(), **options)
    return path


def names(folder):
    return [path.name for path in read_folder(folder).shots]


def test_a_folder_is_in_capture_order_without_what_is_no_photo_and_named_files_keep_their_order(folder, caplog):
    save(folder / "10.jpg", "10:00:00", "+00:00", tags={TAGS.SubsecTimeOriginal: "5"})
    save(folder / "2.JPG", "11:00:00", "+00:00")
    save(folder / "3.HIF", "12:00:00", "+02:00", tags={TAGS.SubsecTimeOriginal: "19"}, format="HEIF")
    for name in (".DS_Store", "._2.JPG", "Thumbs.db", "2.xmp", "2.AAE", "2.JPG.json", "clip.MOV"):
        (folder / name).write_bytes(b"\0\1 something")
    (folder / "4.jxl").write_bytes(b"\xff\x0a")
    shutil.copy(folder / "2.JPG", folder / "clip.THM")
    os.mkfifo(folder / "pipe")
    assert names(folder) == ["3.HIF", "10.jpg", "2.JPG"]
    assert [message.rpartition(": ")[2] for message in caplog.messages] == [
        "4.jxl, clip.MOV, pipe",
        "in capture order.",
    ]
    named = [folder / "2.JPG", folder / "3.HIF", folder / "10.jpg"]
    assert list_album(named) == named


def test_without_times_it_is_in_name_order_with_a_copy_after_its_original(folder, caplog):
    order = ["2.png", "10.jpg", "X.jpeg", "X (1).jpeg", "X (2).jpeg", "X (10).jpeg"]
    for name in order:
        save(folder / name)
    assert names(folder) == order
    assert "in name order" in caplog.text


def test_raw_files_and_backups_are_no_photos(folder):
    save(folder / "a.jpg", "11:00:00")
    save(folder / "b.1.jpg", "09:00:00")
    for name in ("a.jpg_original", "a.jpg~", "b.1.jpg.bak"):
        save(folder / name, format="JPEG")
    for name in ("a.NRW", "lone.srw"):
        COFFEE.save(folder / name, "TIFF")
    assert names(folder) == ["b.1.jpg", "a.jpg"]


@pytest.mark.parametrize(
    ("original", "copy", "clock", "picture"),
    [
        ("IMG_1.jpg", "IMG_1-edited.jpg", "09:00:00", COFFEE.crop((0, 0, 40, 40))),
        ("IMG_1.jpg", "IMG_1-bearbeitet.jpg", None, COFFEE.crop((0, 0, 40, 40))),
        ("IMG_1.HEIC", "IMG_E1.JPG", "23:00:00", COFFEE.crop((0, 0, 40, 40))),
        ("IMG_1.jpg", "IMG_1-編集済み.jpg", "09:00:00", ImageEnhance.Contrast(COFFEE).enhance(1.3)),
        ("IMG_1(1).jpg", "IMG_1-edited(1).jpg", "09:00:00", COFFEE.crop((0, 0, 40, 40))),
        ("IMG_1.jpg", "IMG_1 - Copy.jpg", "09:00:00", COFFEE),
        ("IMG_1.jpg", "IMG_1~2.jpg", None, COFFEE.convert("L")),
        ("IMG_1.HEIC", "IMG_1.JPG", "09:00:00", COFFEE),
        ("IMG_1.HEIC", "IMG_1.JPG", None, COFFEE),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_shot_is_told_once_from_its_edited_copy_at_the_time_of_its_original(folder, original, copy, clock, picture):
    save(folder / original, "09:00:00")
    save(folder / copy, clock, picture=picture)
    save(folder / "A.jpg", "10:00:00")
    assert names(folder) == [copy, "A.jpg"]


def test_other_shots_with_like_names_all_stay(folder):
    save(folder / "1.jpg")
    save(folder / "1.png", picture=CAT)
    save(folder / "beach.jpg", "09:00:00")
    save(folder / "beach_1.jpg", "09:00:00")
    save(folder / "beach-sunset.jpg", "09:00:00", picture=CAT)
    save(folder / "beach.heic", "10:00:00")
    save(folder / "beach-editorial.jpg", picture=CAT)
    save(folder / "1_thumb.jpg", picture=COFFEE.resize((30, 20)))
    assert {path.name for path in folder.iterdir()} - set(names(folder)) == {"1_thumb.jpg"}


def test_the_limit_counts_shots_and_is_found_before_any_is_opened(folder):
    first = save(folder / "0.jpg", picture=COFFEE.resize((4, 4)))
    os.link(first, folder / "0-edited.jpg")
    (folder / "more").mkdir()
    for number in range(1, 5000):
        os.link(first, folder / f"more/{number}.jpg")
    assert len(names(folder)) == 5000
    (folder / "empty.jpg").touch()
    with pytest.raises(UserError, match="more than 5,000 photos"):
        list_album(folder)


def test_subfolders_are_merged_by_time_each_with_its_own_sidecars_and_copies(folder):
    for hour, subfolder in enumerate(["b", "a/deep"]):
        save(folder / subfolder / "1.jpg")
        write_json(folder / subfolder / "1.jpg.json", {"photoTakenTime": {"timestamp": 1714521600 + 7200 * hour}})
    save(folder / "2.jpg", "01:00:00")
    for hidden in (".thumbnails", "@eaDir"):
        save(folder / hidden / "3.jpg")
    (folder / "loop").symlink_to(folder)
    assert read_folder(folder).shots == [folder / name for name in ("b/1.jpg", "2.jpg", "a/deep/1.jpg")]


def test_a_day_is_local_and_its_evening_goes_on_past_midnight(folder):
    for name, clock in [("2", "01 23:00:00"), ("3", "02 01:30:00"), ("4", "02 07:00:00")]:
        save(folder / f"{name}.jpg", f"2024:05:{clock}")
    for untimed in ("1", "5"):
        save(folder / f"{untimed}.jpg")
    save(folder / "6.jpg", "2024:05:03", "+10:00")
    write_json(folder / "7.jpg.json", {"photoTakenTime": {"timestamp": 1714521600 + 3600 * (48 + 22)}})
    save(folder / "7.jpg")  # Where its neighbour was taken, this is the morning of the 4th.
    assert [day.day for day in read_folder(folder).days().values()] == [1, 1, 1, 2, 2, 3, 4]


def test_photos_with_no_time_leave_the_others_in_order(folder, caplog):
    for hour, name in enumerate(["IMG_1.jpg", "DSC_1.jpg", "IMG_3.jpg", "DSC_2.jpg"], 10):
        save(folder / name, f"{hour}:00:00")
    for name in ("IMG_2.jpg", "IMG-20240501-WA0001.jpg", "Screenshot 2024-05-01 at 11.30.00.png"):
        save(folder / name)
    assert [name[:7] for name in names(folder)] == "IMG_1.j IMG_2.j DSC_1.j Screens IMG_3.j DSC_2.j IMG-202".split()
    assert "for want of a time: IMG_2.jpg" in caplog.text


def test_a_clock_with_no_zone_is_in_that_of_its_nearest_neighbour(folder):
    save(folder / "d.jpg", "10:00:00", "+09:00")
    save(folder / "c.jpg", "08:00:00", "-07:00")
    save(folder / "b.jpg", "08:30:00")
    save(folder / "a.jpg", "2024:05:04 12:00:00")
    assert names(folder) == ["d.jpg", "c.jpg", "b.jpg", "a.jpg"]


XMP = '<rdf:Description xmp:ModifyDate="2025-01-01T00:00:00" {}</rdf:Description>'
PNG_TEXT = PngImagePlugin.PngInfo()
PNG_TEXT.add_text("Creation Time", "Wed, 01 May 2024 12:00:00")


@pytest.mark.parametrize(
    "options",
    [
        *({"clock": clock} for clock in ("2024-05-01 12:00:00", "2024/05/01 12:00", "2024.05.01 12:00:00\0x")),
        *({"clock": clock} for clock in ("2024-05-01T12:00:00Z", "Wed May  1 12:00:00 2024", b"2024:05:01 12:00:00")),
        {"clock": "2024:05:01 24:08:19", "zone": "-12:00"},
        {"clock": "0000:00:00 00:00:00", "tags": {TAGS.DateTimeDigitized: "2024:05:01 12:00:00"}},
        {"clock": "    :  :     :  :  ", "tags": {TAGS.DateTime: "2024:05:01 12:00:00"}},
        {"clock": "12:00:00", "zone": "+99:99", "tags": {TAGS.DateTime: "2025:01:01 00:00:00"}},
        {"xmp": XMP.format('a:DateCreated="2024-05-01" xmp:CreateDate="2024-05-01T12:00:00.50">').encode()},
        {"xmp": XMP.format("><photoshop:DateCreated>2024-05-01T14:00+02:00</photoshop:DateCreated>").encode()},
        {"pnginfo": PNG_TEXT, "format": "PNG"},
    ],
    ids=lambda options: str(options.get("clock", list(options))),
)
def test_noon_is_read_however_it_is_spelled_or_stored(folder, options):
    save(folder / "z.jpg", "11:00:00", "+00:00")
    save(folder / "a.jpg", "13:00:00", "+00:00")
    save(folder / "m.jpg", **options)
    assert names(folder) == ["z.jpg", "m.jpg", "a.jpg"]


def test_times_are_read_from_sidecars(folder):
    sidecars = {"e.jpg": "e.jpg.supplemental-metadata.json", "d.jpg": "d.jpg.json", "c(1).jpg": "c.jpg.supp(1).json"}
    for hour, (name, sidecar) in enumerate(sidecars.items()):  # 1714521600 is the midnight before, in UTC.
        write_json(folder / sidecar, {"photoTakenTime": {"timestamp": str(1714521600 + 3600 * hour)}})
        save(folder / name, "10:00:00" if name == "d.jpg" else None)  # So the clocks are nine hours ahead.
    save(folder / "b.jpg")
    (folder / "b.xmp").write_text(XMP.format('exif:DateTimeOriginal="2024-05-01T09:30:00">'))
    write_json(folder / "metadata.json", ["not a sidecar"])
    assert names(folder) == ["e.jpg", "b.jpg", "d.jpg", "c(1).jpg"]


def test_a_corpus_takes_the_real_photo_of_an_id_and_names_a_clash(folder):
    real = {"1": save(folder / "images/1.jpg"), "2": save(folder / "images/2.HIF", format="HEIF")}
    save(folder / "thumbs/1.jpg", picture=COFFEE.resize((12, 12)))
    save(folder / "smaller/1.jpg", picture=COFFEE.resize((90, 60)))
    (folder / "images/2.png").touch()
    (folder / "images/1.jpeg").write_bytes(real["1"].read_bytes()[:-500])
    assert photo_files.find_photos(folder, bool) == real
    save(folder / "other/1.jpg", picture=CAT)
    assert photo_files.find_photos(folder, "2".__eq__) == {"2": real["2"]}
    with pytest.raises(UserError, match=r"1\.jpg and .*1\.jpg differ"):
        photo_files.find_photos(folder, bool)
    for name in ("images", "other"):
        (folder / name / "1.npy").write_text(name)
    with pytest.raises(UserError, match=r"1\.npy and .*1\.npy differ"):
        photo_files.find_arrays(folder, bool)


def test_the_same_bytes_under_many_ids_are_a_notice_and_no_photo(folder, caplog):
    files = {photo: save(folder / f"{photo}.png", picture=COFFEE if photo in "abc" else CAT) for photo in "abcde"}
    assert list(photo_files.without_notices(files)) == ["d", "e"]
    assert "a.png: 3 ids have these same bytes" in caplog.text
