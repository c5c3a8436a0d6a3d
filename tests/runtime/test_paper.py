import numpy as np
import pytest
from PIL import Image

from edgecnn import ImageError, Predictor
from edgecnn.support.zoo import LENET5_FILE
from tests.helpers import encoded
from tests.paper import SCENES, on_paper

LENET = Predictor(LENET5_FILE)


def answers(images):
    return np.array(
        [getattr(x, "index", -1) for x in LENET.predict_stream(images, yield_errors=True)]
    )


@pytest.mark.parametrize("scene", SCENES)
def test_digits_on_real_paper(digits, scene):
    random = np.random.default_rng(0)
    found = answers(on_paper(digit, random, scene) for digit in digits[0][::10])
    assert np.mean(found == digits[1][::10]) >= 0.95
    assert np.mean(answers(on_paper(None, random, scene) for _ in range(20)) == -1) >= 0.9


def test_a_shadow_that_touches_no_edge_and_a_small_sheet(digits):
    y, x = np.ogrid[-200:200, -200:200]
    patch, sheet = 1 - 0.3 * (np.hypot(x - 50, y - 30) < 110), np.maximum(abs(x), abs(y)) < 130
    for light in (patch, 0.2 + 0.8 * sheet):
        inks = (np.pad(Image.fromarray(digit).resize((120, 120)), 140) for digit in digits[0][::40])
        found = answers(((225 - 0.7 * ink) * light).astype(np.uint8) for ink in inks)
        assert np.mean(found == digits[1][::40]) >= 0.95


def test_digits_that_fill_their_picture_or_are_lost_in_it(digits):
    close, far = [], []
    for digit in digits[0][::40]:
        ink = Image.fromarray(digit).resize((200, 200), Image.Resampling.BICUBIC)
        close.append(255 - np.asarray(ink.crop(ink.getbbox())))
        far.append(Image.new("L", (1600, 1200), 230))
        far[-1].paste(40, (900, 300), ink.resize((48, 48)))
    assert min(np.mean(answers(images) == digits[1][::40]) for images in (close, far)) >= 0.95


@pytest.mark.parametrize("side", [1, 28, 500])
def test_a_blank_picture_is_an_error(side):
    grain = np.random.default_rng(0).normal(200, 4, (side, side)).astype(np.uint8)
    blanks = [Image.new("L", (side, side), level) for level in (0, 255)]
    for image in (*blanks, grain, encoded(Image.new("RGBA", (side, side)), "PNG")):
        with pytest.raises(ImageError, match="blank"):
            LENET.predict(image)


def test_the_short_cut_for_mnists_own_digits_changes_little(digits):
    moved = (LENET.preprocess(np.pad(digit, (0, 1))).astype(int) for digit in digits[0])
    errors = [np.abs(LENET.preprocess(x) - y).mean() for x, y in zip(digits[0], moved, strict=True)]
    assert np.mean(np.less(errors, 0.5)) > 0.99
