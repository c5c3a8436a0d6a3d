"""A lazy, ordered map on threads. Pillow and ONNX Runtime release the GIL while they work."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def ordered_map(work: Callable[[T], R], items: Iterable[T], workers: int) -> Iterator[R]:
    """`map`, reading at most twice `workers` items ahead of the consumer."""
    from concurrent.futures import Future, ThreadPoolExecutor  # 10 ms that one image need not pay

    pool = ThreadPoolExecutor(workers, "edgecnn")
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
