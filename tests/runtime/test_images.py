import io
import struct
import warnings
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image
from torchvision import transforms

from edgecnn import ImageError, Preprocessing
from edgecnn.runtime.preprocess import preprocess
from tests.helpers import encoded, photo

RULE = Preprocessing(32, 32, (0, 0, 0), (1, 1, 1), 36)
PHOTO, GREY = photo(), photo().convert("L")
# What a camera stores for each EXIF orientation, from the upright pixels.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def distance(source, expected, color=None, rule=RULE):
    return np.abs(preprocess(source, rule, color).astype(int) - preprocess(expected, rule)).mean()


def turned(image, orientation, kind):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = Image.fromarray(STORED[orientation](np.asarray(image)))
    return encoded(stored, kind, exif=exif, **({} if kind == "TIFF" else {"quality": 95}))


@pytest.mark.parametrize(
    ("kind", "mode", "options", "most"),
    [
        *((kind, "RGB", {}, 0) for kind in ("PNG", "BMP", "TIFF", "PPM")),
        ("PNG", "RGBA", {}, 0),
        ("WEBP", "RGB", {"lossless": True}, 0),
        ("JPEG", "RGB", {"quality": 95, "progressive": True}, 2),
        ("JPEG", "CMYK", {"quality": 95}, 2),
        ("AVIF", "RGB", {"quality": 90}, 3),
        ("PNG", "P", {}, 4),
        ("GIF", "RGB", {}, 4),
    ],
)
def test_colour_formats(kind, mode, options, most):
    assert distance(encoded(PHOTO.convert(mode), kind, **options), PHOTO) <= most


def test_heic_without_registering_it():
    buffer = io.BytesIO()
    pillow_heif.from_pillow(PHOTO).save(buffer, quality=95)
    assert distance(buffer.getvalue(), PHOTO) < 3
    assert "HEIF" not in Image.OPEN


def test_grey_formats():
    wide = Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)
    for kind in ("PNG", "TIFF", "PPM"):
        assert distance(encoded(wide, kind), GREY.convert("RGB")) == 0
    assert distance(encoded(GREY, "JPEG", quality=95), GREY) < 1
    one_bit = GREY.point(lambda value: 255 * (value > 128))
    assert distance(encoded(one_bit.convert("1"), "PNG"), one_bit) == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", STORED)
def test_orientations(kind, orientation):
    content = turned(PHOTO, orientation, kind)
    assert distance(content, PHOTO) < 3
    assert distance(Image.open(io.BytesIO(content)), PHOTO) < 3


@pytest.mark.parametrize("orientation", [1, 6, 7])
def test_a_reduced_decode_shows_the_same_picture(orientation):
    large, rule = photo(3001, 1503), Preprocessing(224, 224, (0, 0, 0), (1, 1, 1), 256)
    assert distance(turned(large, orientation, "JPEG"), large, rule=rule) < 1


def test_transparency_shows_white():
    assert preprocess(Image.new("RGBA", (9, 9), (10, 20, 30, 0)), RULE).min() == 255
    keyed = encoded(Image.new("P", (9, 9)), "PNG", transparency=0)
    assert preprocess(keyed, RULE).min() == 255


def test_every_kind_of_source(tmp_path):
    path = tmp_path / "фото 猫.JPG"
    path.write_bytes(encoded(PHOTO, "PNG"))
    array = np.asarray(PHOTO)
    with path.open("rb") as file:
        for source in (path, str(path), file, bytearray(path.read_bytes())):
            assert distance(source, PHOTO) == 0
    with_alpha = np.dstack([array[..., ::-1], np.full(array.shape[:2], 255, np.uint8)])
    assert distance(np.asfortranarray(array), PHOTO, "rgb") == 0
    assert distance(array[..., ::-1], PHOTO, "bgr") == distance(with_alpha, PHOTO, "bgr") == 0
    assert distance(np.asarray(GREY)[..., None], GREY) == 0


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        (np.zeros((8, 8), np.float32), "pass uint8"),
        (np.zeros((3, 8, 8), np.uint8), r"transpose\(1, 2, 0\)"),
        (np.zeros((8, 8, 3), np.uint8), "color='bgr'"),
        (np.zeros((0, 8), np.uint8), "shape"),
        (io.StringIO("x"), "'rb'"),
        (7, "got a int"),
    ],
)
def test_unclear_input_says_what_to_pass(source, advice):
    with pytest.raises(ImageError, match=advice):
        preprocess(source, RULE)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<html>", "not an image"),
        (encoded(photo(400, 400), "JPEG")[:3000], "truncated"),
        (encoded(PHOTO, "PNG")[:500], "truncated"),
    ],
)
def test_bad_files_are_named(tmp_path, content, cause):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(ImageError, match=rf"bad\.jpg: .*{cause}"):
        preprocess(tmp_path / "bad.jpg", RULE)


def test_pictures_past_the_limit_are_refused_from_their_header():
    jpeg, png = bytearray(encoded(PHOTO, "JPEG")), bytearray(encoded(PHOTO, "PNG"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 16_000, 16_000)
    struct.pack_into(">II", png, 16, 30_000, 30_000)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    for content in (jpeg, png):
        with pytest.raises(ImageError, match="limit"):
            preprocess(content, RULE)


def test_a_200_megapixel_jpeg_passes_with_pillow_left_alone():
    content, limit = encoded(Image.new("L", (16_320, 12_240), 90), "JPEG"), Image.MAX_IMAGE_PIXELS
    with warnings.catch_warnings(action="error"):
        assert abs(preprocess(content, RULE).mean() - 90) < 1
    assert limit == Image.MAX_IMAGE_PIXELS < 16_320 * 12_240


@pytest.mark.parametrize(
    "size", [(333, 501), (400, 300), (257, 256), (1001, 37), (3, 700), (1, 1), (61, 59)]
)
@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
def test_resize_and_crop_agree_with_torchvision(size, method):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8))
    resize = transforms.Resize(256, transforms.InterpolationMode(method))
    expected = np.asarray(transforms.CenterCrop(224)(resize(image))).astype(int)
    found = preprocess(image, Preprocessing(224, 224, (0, 0, 0), (1, 1, 1), 256, method))
    assert np.abs(found - expected).max() <= 1
