import contextlib
import io
import struct
import warnings
import zlib
from dataclasses import replace

import cv2
import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms
from torchvision import transforms

from edgecnn import ImageError, Preprocessing
from edgecnn.runtime.jpeg_header import Jpeg
from edgecnn.runtime.preprocess import decode_for, preprocess
from tests.helpers import display_p3, encoded, in_display_p3, photo, png_bytes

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


@pytest.mark.parametrize(
    ("size", "coarseness", "orientation", "is_reduced"),
    [
        ((4032, 3024), 16, 1, True),
        ((3001, 1503), 24, 6, True),
        ((3003, 1501), 24, 7, True),
        ((2001, 1499), 4, 1, False),
    ],
)
def test_a_reduced_decode_is_within_half_a_grey_level(size, coarseness, orientation, is_reduced):
    noise = np.random.default_rng(0).integers(
        0, 256, (size[1] // coarseness, size[0] // coarseness, 3), np.uint8
    )
    content = turned(Image.fromarray(noise).resize(size), orientation, "JPEG")
    rule = Preprocessing(224, 224, (0, 0, 0), (1, 1, 1), 256)
    assert distance(content, Image.open(io.BytesIO(content)), rule=rule) < 0.5
    assert (decode_for(content, rule).area is not None) == is_reduced


def test_a_large_jpeg_with_a_profile():
    content = encoded(in_display_p3(photo(2400, 1600)), "JPEG", icc_profile=display_p3())
    for rule in (RULE, Preprocessing(32, 32, (0,), (1,))):
        assert distance(content, Image.open(io.BytesIO(content)), rule=rule) < 0.5


def test_transparency_shows_white():
    clear, keyed = Image.new("RGBA", (90, 90), (10, 20, 30, 0)), Image.new("P", (90, 90))
    clear.putpixel((0, 0), (0, 0, 0, 255))  # in the corner, which is cropped
    keyed.putpalette(bytes(6))
    keyed.putpixel((0, 0), 1)
    assert preprocess(clear, RULE).min() == 255
    assert preprocess(encoded(keyed, "PNG", transparency=0), RULE).min() == 255


def test_an_alpha_channel_of_zeros_is_unused():
    array = np.dstack([np.asarray(PHOTO), np.zeros((64, 96), np.uint8)])
    assert (
        distance(array, PHOTO, "rgb")
        == distance(encoded(Image.fromarray(array), "PNG"), PHOTO)
        == 0
    )


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIC"])
def test_colour_profiles_are_applied(kind):
    stored = in_display_p3(PHOTO)
    if kind == "HEIC":
        pillow_heif.from_pillow(stored).save(buffer := io.BytesIO(), quality=95)
        content = buffer.getvalue()
    else:
        content = encoded(
            stored, kind, icc_profile=display_p3(), **({} if kind == "TIFF" else {"quality": 95})
        )
    assert distance(content, PHOTO) < 3 < 6 < distance(np.asarray(stored), PHOTO, "rgb")


def test_profiles_that_change_nothing():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for image, profile in ((PHOTO, srgb), (PHOTO, b"damaged"), (GREY, display_p3())):
        assert distance(encoded(image, "PNG", icc_profile=profile), image) == 0


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA"])
@pytest.mark.parametrize("bits", [10, 12, 14])
def test_sensor_data_in_a_png(mode, bits):
    image = PHOTO.convert(mode)
    samples = np.round(np.asarray(image) / 255 * (2**bits - 1)).astype(np.uint16)
    declared = (b"sBIT", bytes([bits] * len(mode)))
    for content in (png_bytes(samples, declared), png_bytes(samples << 16 - bits, declared)):
        assert distance(content, image) == distance(Image.open(io.BytesIO(content)), image) < 0.5
    with pytest.raises(ImageError, match="--bit-depth"):
        preprocess(png_bytes(samples), RULE)
    assert distance(png_bytes(samples), image, rule=replace(RULE, bit_depth=bits)) == 0


def test_sensor_data_in_other_formats():
    grey, colour = (np.round(np.asarray(x) / 255 * 1023).astype(np.uint16) for x in (GREY, PHOTO))
    assert distance(encoded(Image.fromarray(grey), "TIFF", tiffinfo={281: 1023}), GREY) == 0
    assert distance(b"P5 96 64 1023\n" + grey.astype(">u2").tobytes(), GREY) == 0
    written = [cv2.imencode(kind, colour[..., ::-1])[1].tobytes() for kind in (".tif", ".ppm")]
    for source in (colour, *written):
        with pytest.raises(ImageError, match="--bit-depth"):
            preprocess(source, RULE, "rgb")
        assert distance(source, PHOTO, "rgb", replace(RULE, bit_depth=10)) == 0


def test_a_picture_that_is_really_dark():
    dark = np.asarray(GREY) // 8
    assert distance(png_bytes(dark.astype(np.uint16) * 257), dark) == 0
    assert (
        distance(
            png_bytes(dark.astype(np.uint16) * 257 + 3), dark, rule=replace(RULE, bit_depth=16)
        )
        == 0
    )


@given(st.sampled_from(["L", "RGB", "RGBA", "P", "1"]), st.integers(1, 40), st.data())
def test_small_pngs_read_as_pillow_reads_them(mode, side, data):
    content = encoded(photo(side, 9).convert(mode), "PNG", dpi=(72, 72))
    assert distance(content, Image.open(io.BytesIO(content))) == 0
    damaged, place = bytearray(content), data.draw(st.integers(0, len(content) - 1))
    damaged[place] ^= data.draw(st.integers(1, 255))
    for source in (content[:place], damaged):
        with contextlib.suppress(ImageError):
            assert preprocess(source, RULE).shape == RULE.shape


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


@given(st.sampled_from(["L", "RGB", "CMYK"]), st.booleans(), st.data())
def test_a_jpeg_header_is_read_as_pillow_reads_it(mode, progressive, data):
    size = data.draw(st.tuples(st.integers(1, 300), st.integers(1, 40)))
    image = PHOTO.resize(size).convert(mode)
    thumbnail = encoded(Image.new("L", (8, 8)), "JPEG")  # whose markers must not count
    content = encoded(image, "JPEG", progressive=progressive, comment=thumbnail)
    tables = content.index(b"\xff\xdb", content.index(thumbnail) + len(thumbnail))
    junk = data.draw(st.sampled_from([b"", b"\xff\xff", b"\0\0\0", b"\xff\0", b"junk"]))
    content = content[:tables] + junk + content[tables:]
    expected = Image.open(io.BytesIO(content))
    assert Jpeg(io.BytesIO(content)).tobytes() == expected.tobytes()
    with pytest.raises(ImageError):
        preprocess(content[: data.draw(st.integers(3, content.rindex(b"\xff\xda")))], RULE)


def test_a_200_megapixel_jpeg_passes_with_pillow_left_alone():
    content, limit = encoded(Image.new("L", (16_320, 12_240), 90), "JPEG"), Image.MAX_IMAGE_PIXELS
    with warnings.catch_warnings(action="error"):
        assert abs(preprocess(content, RULE).mean() - 90) < 1
    assert limit == Image.MAX_IMAGE_PIXELS < 16_320 * 12_240


@pytest.mark.parametrize(
    "size", [(333, 501), (400, 300), (257, 256), (1001, 37), (3, 700), (1, 1), (61, 59)]
)
@pytest.mark.parametrize("method", ["bilinear", "bicubic", "lanczos", "nearest"])
def test_resize_and_crop_agree_with_torchvision(size, method):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8))
    resize = transforms.Resize(256, transforms.InterpolationMode(method))
    expected = np.asarray(transforms.CenterCrop(224)(resize(image))).astype(int)
    found = preprocess(image, Preprocessing(224, 224, (0, 0, 0), (1, 1, 1), 256, method))
    assert np.abs(found - expected).max() <= 1


@pytest.mark.parametrize("size", [(333, 501), (640, 480), (17, 23), (1, 1), (96, 96)])
@pytest.mark.parametrize("method", ["linear", "cubic", "nearest"])
def test_resizing_agrees_with_opencv(size, method):
    pixels = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    expected = cv2.resize(pixels, (48, 32), interpolation=getattr(cv2, f"INTER_{method.upper()}"))
    rule = Preprocessing(32, 48, (0, 0, 0), (1, 1, 1), interpolation=f"opencv-{method}")
    assert np.abs(preprocess(pixels, rule, "rgb").astype(int) - expected).max() <= 1


def test_padding_and_other_crops():
    padded = preprocess(
        Image.new("RGB", (8, 32), "white"), replace(RULE, shorter_side=None, pad=114)
    )
    assert (padded[:, 12:20] == 255).all() and (np.delete(padded, np.s_[12:20], 1) == 114).all()
    found = preprocess(PHOTO, replace(RULE, shorter_side=35, squash=True, crop_rounding="down"))
    expected = np.asarray(PHOTO.resize((35, 35), Image.Resampling.BILINEAR), int)[1:33, 1:33]
    assert np.abs(found - expected).max() <= 1
