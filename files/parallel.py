"""Work on many files at once, in threads, since decoders and engines release the GIL."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from patchface.files.errors import InputError
from patchface.files.naming import argument


def thread_count(asked: int | None = None) -> int:
    """The cores that this process may use, or fewer if asked."""
    if asked is not None and asked < 1:
        raise InputError(f"{argument('threads')} must be at least 1.")
    cores = os.process_cpu_count() or 1
    return min(asked or cores, cores)


def in_order[T, R](work: Callable[[T], R], items: Iterable[T], threads: int) -> Generator[R]:
    """`map`, with only a few results ahead of the reader, so that memory stays flat."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(work, items, buffersize=4 * threads)
    finally:
        pool.shutdown(cancel_futures=True)


class Pool[T]:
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
