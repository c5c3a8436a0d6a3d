"""A lazy, ordered map on threads or processes."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def ordered_map(
    work: Callable[[T], R], items: Iterable[T], workers: int, *, processes: bool = False
) -> Iterator[R]:
    """`map`, reading at most twice `workers` items ahead of the consumer."""
    pool = (futures.ProcessPoolExecutor if processes else futures.ThreadPoolExecutor)(workers)
    pending: deque[futures.Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
