"""MNIST digits as a phone sees them on real paper. Every setting is drawn at random."""

import numpy as np
from PIL import Image, ImageFilter

from tests.helpers import encoded

SCENES = ("shadow", "ruled", "table")


def on_paper(digit, random, *scenes):
    """A JPEG or PNG of `digit` with these `SCENES` in it, or of bare paper if `digit` is None."""
    width, height = random.integers(300, 700, 2).tolist()
    y, x = np.mgrid[:height, :width].astype(np.float32)
    y, x, side = y - height / 2, x - width / 2, min(width, height)

    def along(degrees):
        return x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees))

    grey = random.uniform(170, 240) * (1 + random.uniform(0, 0.1) * along(_any(random)) / side)
    if "ruled" in scenes:
        spacing, thickness = side / random.uniform(5, 16), random.uniform(1, 3)
        tilt, darkness = random.choice([0, random.uniform(-8, 8)]), random.uniform(0.1, 0.5)
        for angle in [90, 0][: random.choice([1, 1, 2])]:  # a third of it is squared
            distance = abs(
                (along(angle + tilt) + random.uniform(0, spacing)) % spacing - spacing / 2
            )
            grey = grey * (1 - darkness * np.clip(thickness / 2 + 0.5 - distance, 0, 1))
    if digit is not None:
        cover = _placed(digit, width, height, random)
        grey = grey + (random.uniform(20, 90) - grey) * cover
    if "table" in scenes:
        grain = Image.fromarray(random.normal(0, 6, (40, 6)).astype(np.float32))
        wood = random.uniform(30, 130) + np.asarray(grain.resize((width, height)))
        tilt = random.choice([0, random.uniform(-8, 8)])
        for angle in random.permutation([0, 90, 180, 270])[: random.choice([1, 1, 2, 4])]:
            edge = (height if angle % 180 else width) * random.uniform(0.38, 0.48)
            grey = grey + (wood - grey) * np.clip(along(angle + tilt) - edge, 0, 1)
    if "shadow" in scenes:
        angle = _any(random)
        inside = along(angle) - side * random.uniform(-0.2, 0.35)
        if random.random() < 0.5:  # the phone's own outline
            inside = np.minimum(inside, side * random.uniform(0.15, 0.4) - abs(along(angle + 90)))
        softness = side * random.uniform(0.005, 0.08)
        grey = grey * (1 - random.uniform(0.15, 0.55) * (1 + np.tanh(inside / softness)) / 2)
    noisy = grey + random.normal(0, random.uniform(1, 4), grey.shape)
    image = Image.fromarray(noisy.clip(0, 255).astype(np.uint8))
    return encoded(image, "JPEG") if random.integers(2) else encoded(image, "PNG", compress_level=1)


def _any(random):
    return random.uniform(0, 360)


def _placed(digit, width, height, random):
    """How much of each pixel the ink covers. Half of the digits are written with a finer pen."""
    size = int(min(width, height) * random.uniform(0.25, 0.7))
    ink = Image.fromarray(digit).resize((size, size), Image.Resampling.BICUBIC)
    if random.integers(2):
        ink = ink.filter(ImageFilter.MinFilter(size // 70 * 2 + 1))
    cover = Image.new("L", (width, height))
    left, top = (int((side - size) * random.uniform(0.3, 0.7)) for side in cover.size)
    cover.paste(ink, (left, top))
    return np.asarray(cover) / np.float32(255)
