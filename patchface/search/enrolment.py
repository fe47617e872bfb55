"""`patchface gallery`: adding people, removing them, and saying who is there."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import numpy as np

from patchface.faces.datasets.listing import ListedPhoto, Skipped, summarised
from patchface.faces.detection import Choice
from patchface.faces.labelled import list_faces, listed_photos
from patchface.faces.reader import FaceOptions, Photo
from patchface.files import StrPath, cache
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.parallel import in_order
from patchface.files.tables import write_csv
from patchface.inference.embedding import Rows, embedded_rows
from patchface.inference.runtime import Runtime
from patchface.model.photo_job import check_ending
from patchface.search import gallery_file
from patchface.search.gallery import Gallery, open_gallery, stored_name
from patchface.search.matching import POOR, Matcher

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_COMMITS = 1.0
_TAKEN = "it is enrolled as {} already"

_Wanted = dict[bytes, tuple[ListedPhoto, Photo]]
"""By the digest of each face's photo and box."""


@dataclass(frozen=True)
class Enrolment:
    added: int
    """Faces that are new to the gallery."""
    known: int
    """Those that it had already."""
    skipped: list[Skipped]
    absent: list[str]
    """The people who were given, and still have no face in it."""

    def __str__(self) -> str:
        added = f"{self.added:,} faces added, {self.known:,} there already"
        return f"{added}, {len(self.skipped):,} files skipped"


def enrol(
    gallery: StrPath,
    people: StrPath,
    *,
    model: StrPath | None = None,
    skipped: StrPath | None = None,
    face: Choice = "dominant",
    runtime: Runtime | None = None,
    **face_options: Unpack[FaceOptions],
) -> Enrolment:
    """Add a folder per person, a list or an aligned set to a gallery, which is made if need be.

    A second call adds only what is new, so it also continues one that was stopped.
    The CSV file `skipped` gets the photos that were not enrolled, with the reasons.
    """
    check_ending(skipped, ".csv", "skipped")
    if skipped is not None and Path(skipped).resolve() == Path(people).resolve():
        raise InputError(f"{argument('skipped')} would replace the list {people}.")
    with open_gallery(gallery, model, face=face, runtime=runtime, **face_options) as opened:
        listed, refused = list_faces(Path(people))
        for line in summarised(refused):
            log.warning("Skipped %s.", line)
        wanted, known = _new_faces(opened, listed, refused)
        added, again = _add(opened, wanted, refused) if wanted else (0, 0)
    known += again
    if skipped is not None:
        write_csv(Path(skipped), ["photo", "reason"], [(x.name, x.reason) for x in refused])
    if not added + known:
        raise InputError(f"No face could be enrolled. {'; '.join(summarised(refused))}.")
    present = list_people(gallery)
    if absent := sorted({stored_name(x.person) for x in listed} - present.keys()):
        log.warning("No photo could be enrolled for: %s.", ", ".join(absent))
    return Enrolment(added, known, refused, absent)


def remove_people(gallery: StrPath, people: str | Iterable[str]) -> int:
    """Erase them from the file, and return the number of their faces. It needs no model."""
    names = [people] if isinstance(people, str) else people
    return gallery_file.erase(Path(gallery), list(dict.fromkeys(map(stored_name, names))))


def list_people(gallery: StrPath) -> dict[str, int]:
    """Each person's number of faces, by name."""
    with gallery_file.reading(Path(gallery)) as snapshot:
        return snapshot.people()


def _new_faces(
    gallery: Gallery, listed: Sequence[ListedPhoto], refused: list[Skipped]
) -> tuple[_Wanted, int]:
    """Those to enrol, and how many are there already. One photo cannot be of two people."""
    photos = listed_photos(listed, gallery.model.finder)
    digests = list(in_order(_digest, photos, gallery.model.runtime.cores))
    owners: dict[bytes, str | None] = {}
    if gallery_file.is_begun(gallery.path):
        with gallery_file.reading(gallery.path) as snapshot:
            owners = {digest: snapshot.person_in(digest) for digest in digests}
            _check_groups(listed, snapshot.people().keys() - set(owners.values()))
    claims: dict[bytes, set[str]] = {}
    for entry, digest in zip(listed, digests, strict=True):
        claims.setdefault(digest, set()).add(stored_name(entry.person))

    wanted, known = _Wanted(), 0
    for entry, photo, digest in zip(listed, photos, digests, strict=True):
        person, owner = stored_name(entry.person), owners.get(digest)
        if owner == person:
            known += 1
        elif owner:
            _refuse(entry, _TAKEN.format(owner), refused)
        elif rivals := claims[digest] - {person}:
            _refuse(entry, f"the same photo is given for {min(rivals)}", refused)
        elif digest in wanted:
            _refuse(entry, f"it is a copy of {wanted[digest][0].name}", refused)
        else:
            photo.optional, wanted[digest] = True, (entry, photo)
    return wanted, known


def _check_groups(listed: Sequence[ListedPhoto], others: Set[str]) -> None:
    """`cluster` numbers each folder's groups from 1, so two lists' numbers are not one person's."""
    for entry in listed:
        is_group = entry.box and entry.cells.get("group") == entry.person
        if is_group and entry.person.isdecimal() and entry.person in others:
            raise InputError(
                f"The gallery has a person {entry.person} already, from other photos than this "
                "list's group of that number. Give the groups names, in a column headed 'person'."
            )


def _add(gallery: Gallery, wanted: _Wanted, refused: list[Skipped]) -> tuple[int, int]:
    """The numbers of faces that were added, and that were there under another box.

    Not through the cache of embeddings, which would keep people who are later removed.
    """
    model, photos, added, known = gallery.model, [photo for _, photo in wanted.values()], 0, 0
    with closing(embedded_rows(model.networks, photos, model.runtime, mirror=model.mirror)) as rows:
        for batch in _batches(wanted, rows):
            for digest, owner in _owners(gallery, batch).items():
                del batch[digest]
                if owner == stored_name(wanted[digest][0].person):
                    known += 1
                else:
                    _refuse(wanted[digest][0], _TAKEN.format(owner), refused)
            entries = [wanted[digest][0] for digest in batch]
            embeddings = np.reshape([*batch.values()], (len(batch), model.scorers[-1].width))
            is_good = gallery.add([x.person for x in entries], embeddings, list(batch))
            added += int(is_good.sum())
            for index in np.flatnonzero(~is_good):
                _refuse(entries[index], POOR, refused)
    refused += [Skipped(x.name, photo.failure) for x, photo in wanted.values() if photo.failure]
    return added, known


def _owners(gallery: Gallery, batch: dict[bytes, np.ndarray]) -> dict[bytes, str]:
    """The people as whom any of these faces is enrolled: from the same photo, and as alike as
    the median genuine pair."""
    owners, matcher = dict[bytes, str](), Matcher(gallery.model)
    if gallery_file.is_begun(gallery.path):
        with gallery_file.reading(gallery.path) as snapshot:
            for digest, row in batch.items():
                people, others = snapshot.faces(snapshot.in_photo(digest))
                if people:
                    scores = matcher.scores(np.broadcast_to(row, others.shape), others)
                    if scores.max() >= matcher.tail.genuine[50]:
                        owners[digest] = people[scores.argmax()]
    return owners


def _batches(digests: Iterable[bytes], rows: Rows) -> Iterator[dict[bytes, np.ndarray]]:
    batch, began = {}, time.monotonic()
    for digest, row in zip(digests, rows, strict=True):
        if row is not None:
            batch[digest] = row
        if batch and time.monotonic() - began > _SECONDS_BETWEEN_COMMITS:
            yield batch
            batch, began = {}, time.monotonic()
    if batch:
        yield batch


def _digest(photo: Photo) -> bytes:
    box = bytes.fromhex(cache.digest(photo.region))[:8] if photo.region else b""
    return bytes.fromhex(cache.digest(photo.content_digest))[:16] + box


def _refuse(entry: ListedPhoto, reason: str, refused: list[Skipped]) -> None:
    log.warning("Skipped %s: %s.", entry.path, reason)
    refused.append(Skipped(entry.name, reason))
