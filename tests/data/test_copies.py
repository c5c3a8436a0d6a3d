import numpy as np
import pytest
from PIL import Image

from edgecnn import DataError
from edgecnn.data.copies import identify
from edgecnn.data.dataset import Dataset
from tests.helpers import photo


def noise(side, seed):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (side, side, 3), np.uint8))


def saved(folder, images, suffix, **options):
    paths = [str(folder / f"{i}.{suffix}") for i in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        image.save(path, **options)
    return Dataset(suffix, np.array(paths, object))


@pytest.mark.parametrize("suffix", ["bmp", "jpg", "webp", "tif"])
@pytest.mark.parametrize(
    "make",
    [
        lambda i: noise(16, i),
        lambda i: noise(32, i),
        lambda i: noise(200, i),
        lambda i: photo(seed=i),
    ],
    ids=["noise 16", "noise 32", "noise 200", "photo"],
)
def test_a_picture_is_known_in_another_format(tmp_path, make, suffix):
    images = list(map(make, range(30)))
    first, second = identify([saved(tmp_path, images, "png"), saved(tmp_path, images, suffix)])
    assert len(set(first.pictures)) == 30 and list(first.pictures) == list(second.pictures)


def test_and_at_another_size_among_many(tmp_path):
    images = [photo(48, 32, seed) for seed in range(900)]
    larger = saved(tmp_path, [image.resize((70, 47)) for image in images], "jpg")
    first, second = identify([saved(tmp_path, images, "png"), larger])
    assert len(set(first.pictures)) == 900 and (first.pictures == second.pictures).all()


def test_and_as_an_array_or_as_grey_in_rgb(tmp_path, digits):
    files = saved(tmp_path, [Image.fromarray(x).convert("RGB") for x in digits[0][:5]], "png")
    first, second = identify([Dataset("arrays", digits[0][:5, ..., None]), files])
    assert len(set(first.pictures)) == 5 and list(first.pictures) == list(second.pictures)


def test_pictures_that_only_look_alike_stay_apart(tmp_path, digits):
    random, scene = np.random.default_rng(0), np.asarray(photo()).astype(float)
    frames = [(scene + random.normal(0, 4, scene.shape)).clip(0, 255) for _ in range(60)]
    flat = [np.full((20, 20, 3), level) for level in range(0, 200, 2)]
    for arrays in (frames, flat, digits[0]):
        images = [Image.fromarray(array.astype(np.uint8)) for array in arrays]
        [found] = identify([saved(tmp_path, images, "png")])
        assert len(set(found.pictures)) == len(images)


def test_unreadable_images_are_all_named(tmp_path):
    for name in ("one.png", "two.jpg"):
        (tmp_path / name).write_text("text")
    with pytest.raises(DataError, match=r"one\.png.*two\.jpg"):
        identify([Dataset("bad", np.array(sorted(map(str, tmp_path.iterdir())), object))])
