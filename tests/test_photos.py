"""Photos as people have them."""

import io
import itertools
import re
import struct
import subprocess
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
import skimage.data
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from vst_jax import UserError
from vst_jax.photos.albums import list_album
from vst_jax.photos.folders import read_folder
from vst_jax.photos.reading import Preprocessor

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
    (found,) = read_folder(tmp_path).shots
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


@pytest.mark.parametrize("entry", [(282, 2, 3, b"72\0\0"), (34853, 4, 1, b"\0\0\0\x08"), (305, 99, 1, b"????")])
def test_a_turned_photo_is_upright_whatever_its_other_tags_hold(tmp_path, entry):
    """The entries are a resolution as text, a GPS directory that points back, and a type that does not exist."""
    entries = struct.pack(">HHI4s", 274, 3, 1, b"\0\x06\0\0") + struct.pack(">HHI4s", *entry)
    exif = b"Exif\0\0MM\0*\0\0\0\x08\0\x02" + entries + bytes(4)
    PICTURE.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.jpg", exif=exif)
    assert distance(tmp_path / "a.jpg") < 3


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}], ids=str)
def test_a_jpeg_without_its_end_marker_opens_and_one_without_all_its_pixels_does_not(tmp_path, options):
    PICTURE.save(path := tmp_path / "a.jpg", **options)
    data, whole = path.read_bytes(), pixels(path)
    for trailer in (b"", b"\0\0\x01\x0a\xff\x02Panorama_Shot_Info SEFT"):
        path.write_bytes(data[:-2] + trailer)
        np.testing.assert_array_equal(pixels(path), whole)
    restarts = [match.start() for match in re.finditer(rb"\xff[\xd0-\xd7]", data)]
    for end in [*np.random.default_rng(0).integers(700, len(data) - 20, 20), *restarts]:
        path.write_bytes(data[:end])
        with pytest.raises(UserError, match=r"a\.jpg: \w"):
            pixels(path)


def test_a_png_with_megabytes_of_metadata_opens(tmp_path):
    (text := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", " " * 3_000_000, zip=True)
    PICTURE.save(tmp_path / "a.png", pnginfo=text)
    PICTURE.save(tmp_path / "b.png", icc_profile=bytes(3_000_000))
    assert list(map(distance, read_folder(tmp_path).shots)) == [0, 0]


@pytest.mark.parametrize("transfer", [16, 18], ids=["PQ", "HLG"])
def test_an_hdr_photo_is_tone_mapped(tmp_path, transfer):
    """The file is made with the inverse curves of ITU-R BT.2100, the matrix of BT.2087 and the white of BT.2408."""
    srgb = np.asarray(PICTURE) / 255
    linear = np.where(srgb < 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)
    light = 203 * linear @ np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]).T
    power = (light / 10_000) ** (2610 / 16384)
    pq = ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    scene = light / 1000 * (light @ [0.2627, 0.678, 0.0593] / 1000 + 1e-9)[..., None] ** (-0.2 / 1.2)
    hlg = np.where(scene < 1 / 12, np.sqrt(3 * scene), 0.17883 * np.log((12 * scene - 0.28467).clip(1e-9)) + 0.55991)
    signal = ((pq if transfer == 16 else hlg) * 65535).astype(np.uint16)
    colours = {"color_primaries": 9, "transfer_characteristics": transfer, "matrix_coefficients": 9}
    heif = pillow_heif.from_bytes("RGB;16", PICTURE.size, signal.tobytes())
    heif.save(tmp_path / "a.HIF", quality=90, save_nclx_profile=True, full_range_flag=1, **colours)
    assert distance(tmp_path / "a.HIF") < 3 < 15 < distance((signal >> 8).astype(np.uint8))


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
