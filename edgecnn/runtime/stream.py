"""Decoding ahead of inference, in bounded chunks."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from time import perf_counter, thread_time

import numpy as np

from .errors import ImageError
from .images import ImageLike

Prepared = np.ndarray | ImageError
# A quicker decode is mostly Python, and threads would only queue for the interpreter.
_WORTH_A_THREAD = 6e-4
# A source that takes this long to give an image is live, and wants each answer at once.
_LIVE = 5e-3


def prepared_chunks(
    images: Iterable[ImageLike], prepare: Callable[[ImageLike], np.ndarray], size: int, workers: int
) -> Iterator[list[Prepared]]:
    """Lists of at most `size`, in order. Reads no more than `size` + 2 x `workers` images ahead."""
    cost = 0.0

    def work(image: ImageLike) -> Prepared:
        nonlocal cost
        start = thread_time()
        try:
            return prepare(image)
        except ImageError as error:
            return error
        finally:
            cost = thread_time() - start

    def chunk() -> list[Prepared]:
        taken = [pending.popleft() for _ in range(min(size, len(pending)))]
        return [item.result() if isinstance(item, Future) else item for item in taken]

    pending: deque[Future[Prepared] | Prepared] = deque()
    pool = ThreadPoolExecutor(workers, "edgecnn")
    try:
        asked = perf_counter()
        for image in images:
            live, threaded = perf_counter() - asked > _LIVE, cost > _WORTH_A_THREAD
            # The source may reuse a frame's buffer, or close a file, as soon as it is asked again.
            if threaded and not live and isinstance(image, str | os.PathLike | bytes | np.ndarray):
                pending.append(
                    pool.submit(work, image.copy() if isinstance(image, np.ndarray) else image)
                )
            else:
                pending.append(work(image))
            ahead = 2 * workers if threaded else 0
            while pending and (live or len(pending) >= size + ahead):
                yield chunk()
            asked = perf_counter()
        while pending:
            yield chunk()
    finally:
        pool.shutdown(cancel_futures=True)
