"""Work on many files at once, in threads, since decoders and engines release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Generic, TypeVar

from patchface.files.errors import InputError
from patchface.files.naming import argument

T = TypeVar("T")
R = TypeVar("R")


def thread_count(asked: int | None = None) -> int:
    """The cores that this process may use, or fewer if asked."""
    if asked is not None and asked < 1:
        raise InputError(f"{argument('threads')} must be at least 1.")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(asked or cores or 1, cores or 1)


def in_order(work: Callable[[T], R], items: Iterable[T], threads: int) -> Generator[R, None, None]:
    """`map`, with only a few results ahead of the reader, so that memory stays flat."""
    pool = ThreadPoolExecutor(threads)
    ahead: deque[Future[R]] = deque()
    try:
        for item in items:
            ahead.append(pool.submit(work, item))
            if len(ahead) > 4 * threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


class Pool(Generic[T]):
    """Lends each thread an object of its own, and keeps it for the next."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._idle: list[T] = []

    @contextmanager
    def borrowed(self) -> Iterator[T]:
        try:
            item = self._idle.pop()
        except IndexError:
            item = self._make()
        yield item
        self._idle.append(item)
