"""New images from stored views, by changes under which the teacher's tokens can simply follow."""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from .views import STRIDE

TILES = 4  # views in a mosaic
_CHANGED_SHARE = 1 / 4  # of a batch are mosaics, and as many are turned
_MIXED_SHARE = 0.5  # of the batches
_LEAST_PATCH, _MOST_PATCH = 1 / 3, 2 / 3  # of a side
# How far hue, saturation, contrast and brightness stray. The last is in grey levels.
_HUE, _SATURATION, _CONTRAST, _BRIGHTNESS = 0.35, 0.5, 0.35, 29
_MIDDLE_GREY = 115  # of a typical photo


class Varied(NamedTuple):
    """A batch, with `pixels` as floats from 0 to 255. Both they and `tokens` are NHWC.

    Attributes:
        shares: ``[images, views]``: how much of each image comes from each of the views.
        is_natural: Whether an image has only upright parts at their own scale.
    """

    pixels: torch.Tensor
    tokens: torch.Tensor
    shares: torch.Tensor
    is_natural: torch.Tensor


def mosaics_in(images: int) -> int:
    return int(_CHANGED_SHARE * images)


def varied(
    pixels: torch.Tensor, tokens: torch.Tensor, mosaics: int, random: np.random.Generator
) -> Varied:
    """The first `TILES` views make the first mosaic, and so on. Each later view makes one image."""
    tiles, views = TILES * mosaics, torch.eye(len(pixels), device=pixels.device)
    batch = Varied(
        torch.cat([_tiled(pixels[:tiles].float()), pixels[tiles:]]),
        torch.cat([_tiled(tokens[:tiles]), tokens[tiles:]]),
        torch.cat([views[:tiles].unflatten(0, (mosaics, TILES)).mean(1), views[tiles:]]),
        torch.arange(len(pixels) - tiles + mosaics, device=pixels.device) >= mosaics,
    )
    count = len(batch.pixels)
    turned = slice(count - mosaics, count)
    quarters = int(random.integers(1, 4)) if pixels.shape[1] == pixels.shape[2] else 2
    for part in (batch.pixels, batch.tokens):
        part[::2] = part[::2].flip(2)
        part[turned] = part[turned].rot90(quarters, (1, 2))
    batch.is_natural[turned] = False
    _recolour(batch.pixels[mosaics // 2 : (mosaics + count) // 2], random)
    return _cut_mix(batch, random) if random.random() < _MIXED_SHARE else batch


def _tiled(views: torch.Tensor) -> torch.Tensor:
    """Four to an image of the same size. That shows small things with the teacher's close view."""
    count, height, width, channels = views.shape
    rows = views.view(count // TILES, 2, 2, height, width, channels).transpose(2, 3)
    large = rows.reshape(count // TILES, 2 * height, 2 * width, channels)
    return functional.avg_pool2d(large.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)


def _recolour(pixels: torch.Tensor, random: np.random.Generator) -> None:
    count, channels = len(pixels), pixels.shape[3]
    saturation, contrast, brightness = random.uniform(-1, 1, (3, count, 1, 1))
    grey = np.full((channels, channels), 1 / channels)
    hue = np.eye(channels) + _HUE * random.normal(size=(count, channels, channels))
    colour = (np.eye(channels) - grey) @ hue * (1 + _SATURATION * saturation)
    gain = 1 + _CONTRAST * contrast
    matrix, shift = (
        torch.from_numpy(x).to(pixels)
        for x in ((grey + colour) * gain, _MIDDLE_GREY * (1 - gain) + _BRIGHTNESS * brightness)
    )
    pixels.copy_((pixels.flatten(1, 2) @ matrix + shift).clamp_(0, 255).view_as(pixels))


def _cut_mix(batch: Varied, random: np.random.Generator) -> Varied:
    """Paste a patch of whole cells from each image into the next."""
    down, across = (_span(cells, random) for cells in batch.tokens.shape[1:3])
    rows, columns = (slice(span.start * STRIDE, span.stop * STRIDE) for span in (down, across))
    for patches in (batch.tokens[:, down, across], batch.pixels[:, rows, columns]):
        patches.copy_(patches.roll(1, 0))
    shares = batch.shares.lerp(batch.shares.roll(1, 0), patches.numel() / batch.pixels.numel())
    return batch._replace(shares=shares, is_natural=batch.is_natural & batch.is_natural.roll(1, 0))


def _span(cells: int, random: np.random.Generator) -> slice:
    length = max(1, round(cells * random.uniform(_LEAST_PATCH, _MOST_PATCH)))
    start = int(random.integers(cells - length + 1))
    return slice(start, start + length)
