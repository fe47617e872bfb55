"""A gallery's SQLite file: names, embeddings, and which model made them.

It uses a rollback journal, so that it is one file at rest and no log keeps a removed person.
"""

import difflib
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from patchface.files.errors import InputError
from patchface.files.naming import command

FORMAT = 1

_APPLICATION = int.from_bytes(b"pfGa")
_FLOAT = np.dtype("<f4")
_BLOCK_BYTES = 2**19
# Joined by SQLite, they are read in half the time, and other threads can run meanwhile.
_NEXT_BLOCK = """SELECT group_concat(id), CAST(group_concat(embedding, '') AS BLOB)
    FROM (SELECT * FROM faces WHERE id > ? ORDER BY id LIMIT ?)"""
_SECONDS_TO_WAIT = 300
_SCHEMA = (
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
    """CREATE TABLE gallery (
        model TEXT, model_from_here TEXT, digest TEXT, precision TEXT, mirror INTEGER,
        width INTEGER, revision BLOB
    )""",
    """CREATE TABLE faces (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        person TEXT NOT NULL,
        photo_digest BLOB UNIQUE,
        embedding BLOB NOT NULL
    )""",
    "CREATE INDEX faces_by_person ON faces (person)",
)


@dataclass(frozen=True)
class Origin:
    """What made a gallery's embeddings."""

    model: str
    """A published model's name, or a folder's full path."""
    model_from_here: str
    """That folder from the gallery's own, so that the two can be moved together."""
    digest: str
    precision: str
    mirror: bool
    width: int

    @property
    def kind(self) -> tuple[object, ...]:
        """Equal for embeddings that can be compared."""
        return self.digest, self.precision, bool(self.mirror), self.width


class Enrolled(NamedTuple):
    person: str
    photo_digest: bytes | None
    """16 bytes for the photo, and 8 more for its box if it has one."""
    embedding: np.ndarray


class Block(NamedTuple):
    places: slice
    """Among all of the gallery's faces."""
    ids: np.ndarray
    embeddings: np.ndarray


class Snapshot:
    """One state of a gallery. Writers wait while it is open."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        *fields, self.revision = database.execute("SELECT * FROM gallery").fetchone()
        self.origin = Origin(*fields)

    def __len__(self) -> int:
        return self._database.execute("SELECT count(*) FROM faces").fetchone()[0]

    def people(self) -> dict[str, int]:
        return dict(self._database.execute("SELECT person, count(*) FROM faces GROUP BY person"))

    def person_in(self, photo_digest: bytes) -> str | None:
        query = "SELECT person FROM faces WHERE photo_digest = ?"
        return next((x for (x,) in self._database.execute(query, (photo_digest,))), None)

    def in_photo(self, photo_digest: bytes) -> np.ndarray:
        """The ids of the faces from this one's photo, whatever their boxes."""
        query, photo = "SELECT id FROM faces WHERE photo_digest BETWEEN ? AND ?", photo_digest[:16]
        rows = self._database.execute(query, (photo, photo + b"\xff" * 16)).fetchall()
        return np.array(rows, int).ravel()

    def blocks(self) -> Iterator[Block]:
        """All faces."""
        start, last, size = 0, 0, _BLOCK_BYTES // _FLOAT.itemsize // self.origin.width + 1
        while (row := self._database.execute(_NEXT_BLOCK, (last, size)).fetchone())[0]:
            ids = np.fromstring(row[0], np.int64, sep=",")
            yield Block(slice(start, start + len(ids)), ids, self._array(row[1:], len(ids)))
            start, last = start + len(ids), int(ids.max())

    def faces(self, ids: np.ndarray) -> tuple[list[str], np.ndarray]:
        """Their people and embeddings."""
        query = "SELECT person, embedding FROM faces WHERE id = ?"
        rows = [self._database.execute(query, (x,)).fetchone() for x in ids.tolist()]
        return [row[0] for row in rows], self._array([row[1] for row in rows], len(rows))

    def _array(self, embeddings: Sequence[bytes], count: int) -> np.ndarray:
        try:
            flat = np.frombuffer(b"".join(embeddings), _FLOAT)
            return flat.reshape(count, self.origin.width)
        except TypeError, ValueError:
            raise sqlite3.DatabaseError("an embedding is damaged") from None


def require(path: Path) -> None:
    if not path.is_file():
        what = "is a folder, and a gallery is a file" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {what}. Make a gallery with {command('enrol')}.")


def is_begun(path: Path) -> bool:
    """A `gallery add` that was killed at once may have left an empty file."""
    if not path.exists():
        return False
    with _connected(path) as database:
        return database.execute("PRAGMA page_count").fetchone() != (0,)


@contextmanager
def reading(path: Path) -> Iterator[Snapshot]:
    with _connected(path) as database:
        database.execute("BEGIN")
        yield _checked(database, path)


def insert(path: Path, origin: Origin, faces: Iterable[Enrolled]) -> None:
    """All of these faces or none, into a file that is made if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        path.touch(0o600)
    with _connected(path) as database:
        database.execute("PRAGMA page_size = 16384")
        database.execute("BEGIN IMMEDIATE")
        if not path.stat().st_size:
            path.chmod(0o600)
            for statement in _SCHEMA:
                database.execute(statement)
            database.execute("INSERT INTO gallery VALUES (?, ?, ?, ?, ?, ?, '')", astuple(origin))
        if _checked(database, path).origin.kind != origin.kind:
            raise InputError(f"{path} has just been made again, with another model.")
        rows = ((*face[:2], face.embedding.astype(_FLOAT).tobytes()) for face in faces)
        database.executemany("INSERT OR IGNORE INTO faces VALUES (NULL, ?, ?, ?)", rows)
        database.execute("UPDATE gallery SET model = ?, model_from_here = ?", astuple(origin)[:2])
        _commit(database)


def erase(path: Path, people: Sequence[str]) -> int:
    """All of these people or none. Return the number of their faces."""
    with _connected(path) as database:
        database.execute("BEGIN IMMEDIATE")
        snapshot, faces = _checked(database, path), 0
        for person in people:
            deleted = database.execute("DELETE FROM faces WHERE person = ?", (person,)).rowcount
            if not deleted:
                alike = difflib.get_close_matches(person, snapshot.people(), 1)
                hint = f" It has {alike[0]!r}." if alike else ""
                raise InputError(f"{path} has no {person!r}, so nobody was removed.{hint}")
            faces += deleted
        _commit(database)
        # Deleting zeroes each row, but not the copies that rearranging a page once left behind.
        database.execute("VACUUM")
        return faces


def _commit(database: sqlite3.Connection) -> None:
    database.execute("UPDATE gallery SET revision = ?", (os.urandom(8),))
    database.execute("COMMIT")


def _checked(database: sqlite3.Connection, path: Path) -> Snapshot:
    if database.execute("PRAGMA application_id").fetchone() != (_APPLICATION,):
        raise InputError(f"{path} is not a gallery. Make one with {command('enrol')}.")
    if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
        raise InputError(f"{path} was written by a later version of patchface.")
    return Snapshot(database)


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    """Closing it takes back whatever was not committed."""
    require(path)
    try:
        address = f"{path.absolute().as_uri()}?mode=rw"
        connection = sqlite3.connect(
            address, timeout=_SECONDS_TO_WAIT, isolation_level=None, uri=True
        )
        with closing(connection) as database:
            database.execute("PRAGMA secure_delete = ON")
            yield database
    except sqlite3.Error as error:
        raise InputError(f"{path} cannot be used as a gallery: {error}.") from None
