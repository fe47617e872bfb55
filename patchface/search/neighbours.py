"""The exact nearest neighbours by inner product, in flat memory and on every core."""

import math
import threading
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from threadpoolctl import ThreadpoolController

from patchface.files.parallel import in_order
from patchface.progress import tracked

_QUERIES, _PRODUCTS = 1024, 2**20
"""So many queries and products at a time stay in the processor's cache."""
_FIRST_PRODUCTS = 2**12
_LEAST_SHARD = 2**14
_LONG_SEARCH = 2e9
"""From this many products on, progress is shown."""

_searching = threading.Lock()
"""BLAS has one count of threads for the whole process, and a search uses every core anyway."""
_blas = cache(ThreadpoolController)


@dataclass(frozen=True)
class Neighbours:
    """(Q, K) each, the nearest first. Where there are fewer than K, −inf and −1 fill the row."""

    products: np.ndarray
    rows: np.ndarray

    def pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The query, row and product of each that was found."""
        queries, places = np.nonzero(self.rows >= 0)
        return queries, self.rows[queries, places], self.products[queries, places]

    def best(self, count: int) -> Neighbours:
        if self.rows.shape[1] <= count:
            return self
        return self._at(np.argpartition(self.products, -count)[:, -count:])

    def in_order(self) -> Neighbours:
        """Of equals, the earlier row is first."""
        return self._at(np.lexsort((self.rows, -self.products)))

    def _at(self, places: np.ndarray) -> Neighbours:
        return Neighbours(*(np.take_along_axis(x, places, 1) for x in (self.products, self.rows)))


def nearest(
    queries: np.ndarray,
    rows: np.ndarray,
    count: int,
    *,
    threads: int,
    above: float = -math.inf,
    earlier: bool = False,
) -> Neighbours:
    """For each of (Q, D) queries, the `count` of (N, D) rows with the largest products.

    Only products `above` a floor count. With `earlier`, query n sees only the rows before n, so
    that a set which is searched against itself takes half the time, and gives each pair once.
    """
    starts = range(0, len(queries), _QUERIES)
    shards = max(min(threads // max(len(starts), 1), len(rows) // _LEAST_SHARD), 1)
    edges = np.linspace(0, len(rows), shards + 1).astype(int).tolist()

    def scan(task: tuple[int, int]) -> Neighbours:
        start, shard = task
        block = queries[start : start + _QUERIES]
        last = min(edges[shard + 1], start + len(block)) if earlier else edges[shard + 1]
        return _scan(
            block, rows, range(edges[shard], last), count, above, start if earlier else None
        )

    found, tasks = _empty(len(queries), count), list(product(starts, range(shards)))
    work: Generator[Neighbours]
    work = in_order(scan, tasks, threads) if len(tasks) > 1 else (scan(x) for x in tasks)
    if len(queries) * len(rows) > _LONG_SEARCH:
        work = tracked("Searching", work, len(tasks))
    with _searching, _blas().limit(limits=1, user_api="blas"), closing(work):
        for start in starts:
            best = _joined(*(next(work) for _ in range(shards))).best(count).in_order()
            block = slice(start, start + _QUERIES)
            found.products[block], found.rows[block] = best.products, best.rows
    return found


def _scan(
    queries: np.ndarray, rows: np.ndarray, span: range, count: int, above: float, first: int | None
) -> Neighbours:
    """Few products beat a query's last neighbour so far, so only those are looked at again.

    If the `first` query's number is given, each sees only the rows before its own.
    """
    best = _empty(len(queries), count)
    bounds = np.full(len(queries), above, np.float32)
    hits: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
    start, waiting = span.start, 0
    least, most = max(2 * count, _FIRST_PRODUCTS // len(queries)), _PRODUCTS // len(queries)
    scratch = np.empty(len(queries) * min(most, len(span)), np.float32)
    while start < span.stop:
        # Blocks start small, since everything in the first beats the bound.
        size = min(max(start - span.start, least), most, span.stop - start)
        products = scratch[: len(queries) * size].reshape(len(queries), size)
        np.matmul(queries, rows[start : start + size].T, out=products)
        if first is not None and start + size > first:
            products[~np.tri(*products.shape, first - start - 1, dtype=bool)] = -np.inf
        beaten = np.flatnonzero(products.max(axis=1) > bounds)
        which, column = np.divmod(np.flatnonzero(products[beaten] > bounds[beaten, None]), size)
        hits.append((beaten[which], column + start, products[beaten[which], column]))
        start, waiting = start + size, waiting + len(which)
        if waiting > best.rows.size // 2 or start == span.stop:
            new = _spread(len(queries), *map(np.concatenate, zip(*hits, strict=True)))
            best, hits, waiting = _joined(best, new).best(count), [], 0
            bounds = np.maximum(bounds, best.products.min(axis=1))
    return best


def _spread(size: int, queries: np.ndarray, rows: np.ndarray, products: np.ndarray) -> Neighbours:
    """Hits, each in its query's row."""
    order = np.argsort(queries.astype(np.int16), kind="stable")
    queries, counts = queries[order], np.bincount(queries, minlength=size)
    places = np.arange(len(order)) - (np.cumsum(counts) - counts)[queries]
    spread = _empty(size, int(counts.max()))
    spread.products[queries, places], spread.rows[queries, places] = products[order], rows[order]
    return spread


def _joined(*parts: Neighbours) -> Neighbours:
    return Neighbours(np.hstack([x.products for x in parts]), np.hstack([x.rows for x in parts]))


def _empty(queries: int, count: int) -> Neighbours:
    shape = queries, count
    return Neighbours(np.full(shape, -np.inf, np.float32), np.full(shape, -1, np.int32))
