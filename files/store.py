"""Finished pieces of a long job, kept so that the job can be stopped and asked for again."""

import sqlite3
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from patchface.files.cache_home import with_advice
from patchface.files.errors import InputError

_SECONDS_BETWEEN_COMMITS = 1.0


class Store:
    """Bytes under text keys. Several processes may share one file; one thread uses a Store."""

    def __init__(self, database: sqlite3.Connection) -> None:
        database.execute("CREATE TABLE IF NOT EXISTS items (key TEXT PRIMARY KEY, value BLOB)")
        self._database = database
        self._pending: dict[str, bytes] = {}
        self._committed_at = time.monotonic()

    def get(self, key: str) -> bytes | None:
        row = self._database.execute("SELECT value FROM items WHERE key = ?", (key,)).fetchone()
        return self._pending.get(key, row and row[0])

    def items(self) -> Iterator[tuple[str, bytes]]:
        """Those that are committed."""
        return self._database.execute("SELECT key, value FROM items")

    def put(self, key: str, value: bytes) -> None:
        self._pending[key] = value
        if time.monotonic() - self._committed_at > _SECONDS_BETWEEN_COMMITS:
            self.commit()

    def commit(self) -> None:
        with self._database:
            self._database.executemany("REPLACE INTO items VALUES (?, ?)", self._pending.items())
        self._pending.clear()
        self._committed_at = time.monotonic()


@contextmanager
def open_store(path: Path) -> Iterator[Store]:
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            store = Store(database)
            try:
                yield store
            finally:
                store.commit()
    except sqlite3.Error as error:
        message = f"{path}: {error}. It only saves time, so it can be deleted."
        if isinstance(error, sqlite3.OperationalError):  # and not a damaged file
            message = with_advice(message, path)
        raise InputError(message) from None


def remembered[T](
    path: Path,
    keys: Sequence[str],
    items: Sequence[T],
    compute: Callable[[list[T]], Generator[bytes | None]],
) -> Iterator[bytes | None]:
    """Each item's value, from the store or else from `compute`, which gives None for a failure."""
    with open_store(path) as store:
        wanted = {key: x for key, x in zip(keys, items, strict=True) if store.get(key) is None}
        if wanted:
            with closing(compute(list(wanted.values()))) as values:
                for key, value in zip(wanted, values, strict=True):
                    if value is not None:
                        store.put(key, value)
        yield from map(store.get, keys)


def remembered_number(path: Path, key: str, measure: Callable[[], float]) -> float:
    (value,) = remembered(path, [key], [key], lambda keys: (b"%r" % measure() for _ in keys))
    return float(value or "nan")
