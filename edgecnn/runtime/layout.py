"""Whether an image's channels come before or after its height and width."""

from __future__ import annotations

from collections.abc import Sequence


def channels_come_first(sizes: Sequence[object], counts: Sequence[int] = (1, 3)) -> bool | None:
    """Guess from one image's three sizes, given the channel `counts` that are possible.

    A size that is no number is open. None means that both ends, or neither, could be the channels.
    """
    first, last = sizes[0] in counts, sizes[-1] in counts
    if not first and not last:
        first, last = not isinstance(sizes[0], int), not isinstance(sizes[-1], int)
    return None if first == last else first
