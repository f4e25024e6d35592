"""Photos and folders as people have them."""

import io
import itertools
import logging
import os
import shutil
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import skimage.data
from PIL import ExifTags, Image, ImageCms

from vst_jax import UserError
from vst_jax.data.albums import list_album
from vst_jax.data.photos import Preprocessor

PICTURE = Image.fromarray(skimage.data.coffee()).resize((300, 200))
# What a camera stored, given the orientation that it noted.
STORED = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_90",
    7: "TRANSVERSE",
    8: "ROTATE_270",
}
pixels = Preprocessor(32, Image.Resampling.BICUBIC, (), (), None).pixels


def distance(photo, picture=PICTURE):
    return np.abs(pixels(photo).astype(int) - pixels(picture)).mean()


@pytest.mark.parametrize(
    ("orientation", "suffix"), [*itertools.product(STORED, ["jpg"]), (6, "png"), (6, "webp"), (6, "tiff")]
)
def test_a_turned_photo_is_upright(tmp_path, orientation, suffix):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
    PICTURE.transpose(Image.Transpose[STORED[orientation]]).save(tmp_path / f"a.{suffix}", exif=exif)
    assert distance(tmp_path / f"a.{suffix}") < 3


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.jpg", "RGB", {"progressive": True}),
        ("a.jpg", "CMYK", {}),
        ("a.png", "P", {}),
        ("a.png", "RGBA", {}),
        *((f"a.{suffix}", "RGB", {}) for suffix in ("heic", "webp", "avif", "gif", "bmp", "tiff")),
        ("-Café au lait.JPG", "RGB", {}),
        ("really a jpeg.png", "RGB", {"format": "JPEG"}),
        ("no suffix", "RGB", {"format": "JPEG"}),
    ],
)
def test_one_picture_in_any_format_gives_the_same_pixels(tmp_path, name, mode, options):
    PICTURE.convert(mode).save(tmp_path / name, **options)
    (found,) = list_album(tmp_path)
    assert distance(found) < 3


def test_a_colour_profile_is_applied(tmp_path):
    """Against a profile with its red and blue swapped, which is wider of the mark than any gamut."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    stored = Image.merge("RGB", PICTURE.split()[::-1])
    stored.save(tmp_path / "a.jpg", icc_profile=swapped)
    PICTURE.save(tmp_path / "b.jpg", icc_profile=b"damaged")
    assert max(distance(tmp_path / "a.jpg"), distance(tmp_path / "b.jpg")) < 3 < distance(stored)


def test_grey_of_any_depth_and_transparency_and_odd_shapes(tmp_path):
    grey = np.asarray(PICTURE.convert("L"))
    for name, array in {
        "a.png": grey,
        "b.png": grey * np.uint16(257),
        "c.tiff": grey / np.float32(255),
        "d.tiff": grey * np.int32(257),
    }.items():
        Image.fromarray(array).save(tmp_path / name)
    assert all(distance(photo, grey) < 1 for photo in (*tmp_path.iterdir(), grey / 255, grey[..., None]))
    assert (pixels(Image.new("LA", (9, 9))) == 255).all()
    for size in ((1, 1), (20_000, 3)):
        assert (pixels(Image.new("RGB", size, "red")) == (255, 0, 0)).all()


@pytest.mark.parametrize(
    ("photo", "message"),
    [
        (np.full((4, 4, 3), 200.0), "floats from 0 to 1"),
        (np.full((4, 4), np.nan), "floats from 0 to 1"),
        (np.zeros((3, 8, 8)), "channels last"),
        (b"bytes", "not bytes"),
    ],
)
def test_an_array_that_cannot_be_read_says_why(photo, message):
    with pytest.raises(UserError, match=message):
        pixels(photo)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "HEIF", "AVIF", "WEBP", "GIF", "BMP", "TIFF"])
def test_a_cut_file_is_named(tmp_path, kind):
    PICTURE.save(data := io.BytesIO(), kind)
    for share in (0, 0.001, 0.6):
        (tmp_path / "bad.jpg").write_bytes(data.getvalue()[: int(share * data.tell())])
        with pytest.raises(UserError, match=r"bad\.jpg: \w"):
            pixels(tmp_path / "bad.jpg")


def test_a_folder_is_in_capture_order_or_else_in_name_order_and_says_which(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("vst_jax"), "propagate", True)
    caplog.set_level("INFO")
    times = {
        "10.jpg": ("10:00:00", "5", "+00:00"),
        "2.JPG": ("11:00:00", "", "+00:00"),
        "3.heic": ("12:00:00", "1", "+02:00"),
    }
    for name, (clock, fraction, zone) in times.items():
        (exif := Image.Exif())[ExifTags.IFD.Exif] = {36867: f"2020:01:01 {clock}", 37521: fraction, 36881: zone}
        PICTURE.save(tmp_path / name, exif=exif.tobytes())
    for name in (".DS_Store", "._2.JPG", "Thumbs.db", "2.xmp", "2.AAE", "2.JPG.json", "clip.MOV", "clip.avi"):
        (tmp_path / name).write_bytes(b"\0\1 something")
    shutil.copy(tmp_path / "2.JPG", tmp_path / "clip.THM")
    os.mkfifo(tmp_path / "pipe")
    assert [path.name for path in list_album(tmp_path)] == ["3.heic", "10.jpg", "2.JPG"]
    PICTURE.save(tmp_path / "1.png")
    assert [path.name for path in list_album(tmp_path)] == ["1.png", "2.JPG", "3.heic", "10.jpg"]
    assert [message.split(": ")[1][:13] for message in caplog.messages] == ["in capture or", "in name order"]
    named = [tmp_path / "2.JPG", tmp_path / "1.png", tmp_path / "10.jpg"]
    assert list_album(named) == named


def blank_png(path, side):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(b"")) + chunk(b"IEND", b""))
    return path


def test_the_limits_lie_above_real_use_and_are_refused_before_anything_is_loaded(tmp_path):
    assert list_album(blank_png(tmp_path / "large.png", 15_800))
    with pytest.raises(UserError, match="1 to 50 photos"):
        list_album(itertools.repeat(PICTURE))
    code = "import sys; from vst_jax.cli.main import run; print(run(sys.argv[1:]), 'jax' in sys.modules)"
    for side in (15_900, 99_000):
        done = subprocess.run(
            [sys.executable, "-c", code, "tell", blank_png(tmp_path / "huge.png", side)], capture_output=True, text=True
        )
        assert (done.stdout, done.stderr) == (
            "2 False\n",
            f"vst: {tmp_path}/huge.png: the photo is past the limit of 250 megapixels\n",
        )
