"""One digit lifted off real paper, with its rules, its shadows and the table under it.

All of those are broad or reach the edge of the picture, and the digit is thin and does not. So
whatever darkness can be followed from an edge or a broad patch is taken away, and what stays is
ink. The C++ and web apps have the same steps, in the same integers.
"""

from __future__ import annotations

import numpy as np
from PIL import Image

from .digits import ink_on_plain_paper

_SMALL = 48  # pixels; a picture this small is a digit that was cut out already
_WORKING = 384  # pixels along the longer side: enough to tell rules from strokes, in milliseconds
_FEWEST = 40  # pixels across the digit; with fewer, it is looked at again from close up
_THUMBNAIL, _MARGIN = 32, 4  # pixels; at this size rules have faded, and a close digit has not
_DEEPEST_SHADOW = 140  # grey levels
# The share of the middle that a close digit covers. More is a sheet that lies on a table.
_LEAST_INKED, _MOST_INKED = 0.12, 0.8
_RULE_RUN = 4  # pixels that a rule advances for one to the side, which allows a tilt of 14 degrees
# Lengths, as the number of times that each goes into the picture's longer side.
_THICKEST_RULE, _THICKEST_STROKE, _SMALLEST_PATCH, _WIDEST_GAP = 32, 12, 4, 24
_NARROWEST_SHADOW = 6  # the same, of the shorter side, where it meets an edge
_FAINTEST, _GRAIN = 12, 5  # ink has this many grey levels, plus this many times the paper's grain
_SURE = 64  # grey levels that are no grain, however rough the paper is
_FLOOR = 5  # what is left of rules and grain stays under a fifth of the strongest ink


def lift_ink(image: Image.Image) -> Image.Image:
    """A grey picture's digit, on a plain ground. All is ground if the paper is blank."""
    if max(image.size) <= _SMALL or _is_cropped_tight(image):
        return image
    ink = _ink(image)
    box = ink.getbbox()
    if box and ink.size != image.size:
        left, top, right, bottom = box
        across = max(right - left, bottom - top)
        if across < _FEWEST:
            edges = left - across, top - across, right + across, bottom + across
            close = [edge * max(image.size) // max(ink.size) for edge in edges]
            x0, y0, x1, y1 = np.clip(close, 0, image.size * 2).tolist()
            return _ink(image.crop((x0, y0, x1, y1)))
    return ink


def _is_cropped_tight(image: Image.Image) -> bool:
    """Whether the digit itself reaches the edges. Its darkest ink then lies all over."""
    thumbnail = image.resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BILINEAR)
    marks = ink_on_plain_paper(np.asarray(thumbnail))
    peak, middle = int(marks.max()), marks[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    strong = 4 * peak // 5
    if peak < _DEEPEST_SHADOW or (middle > strong).mean() < _LEAST_INKED:
        return False
    if image.height > 2 * image.width:  # as narrow as only a 1 is
        return True
    span = min(np.count_nonzero(marks.max(axis) > strong) for axis in (0, 1))
    return bool(span > _THUMBNAIL - 2 * _MARGIN and (middle > peak // 4).mean() < _MOST_INKED)


def _ink(image: Image.Image) -> Image.Image:
    longer = max(*image.size, _WORKING)
    width, height = (max(1, side * _WORKING // longer) for side in image.size)
    dark = _darkness(image.resize((width, height), Image.Resampling.BILINEAR))
    rules, ground = _rules(dark) + _rules(dark.T).T, _ground(dark)
    ink = np.maximum(dark - rules - _without_strokes(ground), 0)
    # Rules are uneven, and a table has a grain of its own, so marks there count for less.
    near_rules = _spread(_spread(rules, 1, np.maximum).T, 1, np.maximum).T
    evidence = ink - near_rules - (ground - ground.min()) // 3
    grain, peak = int(np.sort(ink, None)[ink.size // 2]), int(evidence.max())
    lifted = np.zeros((height, width), np.uint8)
    if peak >= min(_FAINTEST + _GRAIN * grain, _SURE):
        evidence = np.maximum(evidence - peak // _FLOOR, 0)
        gap = max(width, height) // _WIDEST_GAP
        columns = _heaviest_run(evidence.sum(0), gap)
        box = _heaviest_run(evidence[:, columns].sum(1), gap), columns
        # Cutting it off at a half evens out strokes that are partly in shadow.
        strongest = int(ink[box].max())
        lifted[box] = np.clip(ink[box] - strongest // _FLOOR, 0, strongest // 2)
    return Image.fromarray(lifted)


def _darkness(image: Image.Image) -> np.ndarray:
    """The picture, inverted if need be so that thin marks are high.

    A thin mark differs from the pixels on both sides of it, and an edge only from those on one.
    """
    grey, step = np.asarray(image, np.int16), max(*image.size, _THICKEST_STROKE) // _THICKEST_STROKE
    skew = 0
    for rows in (grey, grey.T):
        wide = np.pad(rows.astype(np.int64), [(0, 0), (step, step)], "edge")
        sides = wide[:, : -2 * step], wide[:, 2 * step :]
        offsets = rows - np.clip(rows, np.minimum(*sides), np.maximum(*sides))
        skew += (offsets * offsets * offsets).sum()
    return grey if skew > 0 else 255 - grey


def _rules(dark: np.ndarray) -> np.ndarray:
    """The thin lines that run down the picture from edge to edge."""
    edges = np.full_like(dark, 255)  # all four, since a tilted rule may leave by a side
    edges[1:-1, 1:-1] = 0
    down, up = _follow(dark, edges, _RULE_RUN), _follow(dark[::-1], edges, _RULE_RUN)[::-1]
    crossing = np.minimum(down, up)
    return crossing - _opened(crossing, max(dark.shape) // _THICKEST_RULE)


def _ground(dark: np.ndarray) -> np.ndarray:
    """The darkness that spreads from a long stretch of any edge, or from a broad patch."""
    ground = _opened_both_ways(dark, max(dark.shape) // _SMALLEST_PATCH)
    for _ in range(4):
        edge = _opened(dark[0], min(dark.shape) // _NARROWEST_SHADOW)
        ground[0] = np.maximum(ground[0], edge)
        ground, dark = np.rot90(_follow(dark, ground, 1)), np.rot90(dark)
    return ground


def _without_strokes(ground: np.ndarray) -> np.ndarray:
    """The ground has also run along strokes that touch it. Near an edge, it may be the table."""
    stroke = max(ground.shape) // _THICKEST_STROKE
    inner, kept = np.s_[stroke:-stroke, stroke:-stroke], ground.copy()
    kept[inner] = _opened_both_ways(ground, stroke)[inner]
    return kept


def _follow(dark: np.ndarray, start: np.ndarray, run: int) -> np.ndarray:
    """The darkness of `start`, carried down the rows as far as `dark` is no lighter.

    It may step aside once in `run` rows.
    """
    reached, above = start.copy(), start[0]
    for number, (row, limit) in enumerate(zip(reached, dark, strict=True)):
        if number % run == 0:
            above = _spread(above, 1, np.maximum)
        above = np.minimum(np.maximum(row, above), limit, out=row)
    return reached


def _opened(values: np.ndarray, width: int) -> np.ndarray:
    """Each row without the peaks that are narrower than `width`."""
    return _spread(_spread(values, width // 2, np.minimum), width // 2, np.maximum)


def _opened_both_ways(values: np.ndarray, width: int) -> np.ndarray:
    return _opened(_opened(values, width).T, width).T


def _spread(values: np.ndarray, reach: int, pick: np.ufunc) -> np.ndarray:
    """The least or the greatest value within `reach`, along each row."""
    reached = 0
    while reached < reach:  # each round doubles it
        step, picked = min(reached + 1, reach - reached), values.copy("K")
        pick(picked[..., step:], values[..., :-step], out=picked[..., step:])
        pick(picked[..., :-step], values[..., step:], out=picked[..., :-step])
        values, reached = picked, reached + step
    return values


def _heaviest_run(weights: np.ndarray, gap: int) -> slice:
    """The stretch with the most weight, of those that more than `gap` zeros part, with a margin."""
    places = np.flatnonzero(weights)
    runs = np.split(places, np.flatnonzero(np.diff(places) > gap) + 1)
    best = max(runs, key=lambda run: weights[run].sum())
    return slice(max(best[0] - gap // 2, 0), best[-1] + 1 + gap // 2)
