"""Changing an aligned set all at once. New faces wait in a hidden folder for the checks to pass."""

import json
import logging
import shutil
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from patchface.faces.datasets import aligned_set as sets
from patchface.faces.datasets.aligned_set import AlignedSet, StoredFace
from patchface.faces.datasets.listing import Skipped
from patchface.faces.images import ImageError
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.parallel import in_order, thread_count
from patchface.files.store import open_store
from patchface.files.tables import write_csv
from patchface.files.writing import announce_disk, write_file
from patchface.preparation.aligning import FORMATS, Entry, PlannedFace, person_folder
from patchface.progress import tracked

log = logging.getLogger(__name__)

_STAGING, _JOURNAL = ".staging", ".journal.sqlite"
_FEW_REMOVALS = 5


class Update:
    def __init__(self, wanted: AlignedSet, *, allow_removals: bool) -> None:
        self._wanted, self._allow_removals = wanted, allow_removals
        self._root, self._staging = wanted.root, wanted.root / _STAGING
        self._before = sets.read_set(self._root) if sets.is_aligned_set(self._root) else None
        stored: list[StoredFace] = []
        with suppress(InputError, FileNotFoundError):  # preparing again mends a damaged record
            stored = sets.read_faces(self._root)
        self.photos = [face.photo for face in stored]
        """The names of the photos whose faces the set has."""
        unstamped = {face.file: Entry("", face.landmarks, face.checksum) for face in stored}
        self._present = _entries_in(self._root, unstamped)
        self._interrupted = _entries_in(self._staging, {})
        """What an earlier call staged."""
        self._entries: dict[str, Entry] = {}
        """Of the faces that the set will have."""
        self._staged: set[str] = set()
        self._kept_as: dict[str, str] = {}
        """The file that an unreachable photo's face has, which may be of another format."""

    @contextmanager
    def staged(
        self, planned: list[PlannedFace], excluded: Collection[str]
    ) -> Iterator[list[StoredFace | Skipped]]:
        """Align what is new or changed. A refusal in the block leaves a finished set as it was."""
        self._check_removals({x.file for x in planned}, excluded)
        try:
            results = self._align(planned)
            self._check_removals(self._unchanged_or_updated(), excluded)
            yield results
        except InputError:
            # The work on a set that was never finished is kept, if there is any.
            is_finished = self._before and self._before.complete
            if not self._interrupted and (is_finished or not self._entries):
                shutil.rmtree(self._staging, ignore_errors=True)
            if not (self._before or self._entries):
                (self._root / sets.MANIFEST).unlink(missing_ok=True)
            raise

    def commit(self, faces: AlignedSet, found: list[StoredFace], skipped: list[Skipped]) -> None:
        """All is written first, so that what is left to do is renaming."""
        rows = [(x.name, x.reason) for x in skipped]
        write_csv(self._staging / "skipped.csv", ["photo", "reason"], rows)
        sets.write_lists(self._staging, found)
        replace(faces, root=self._staging).write_manifest()
        if self._staged or not self._before or self._before.content != faces.content:
            self._wanted.write_manifest()  # as unfinished
        with open_store(self._root / _JOURNAL) as journal:
            for file, entry in self._entries.items():
                if entry != self._present.get(file):
                    journal.put(file, json.dumps(entry).encode())
        for file in (*self._staged, "skipped.csv", *sets.LISTS, sets.MANIFEST):
            (self._root / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(self._staging / file, self._root / file)
        for file in self._present.keys() - self._entries.keys():
            if (self._root / file).resolve().is_relative_to(self._root.resolve() / "images"):
                (self._root / file).unlink()
        shutil.rmtree(self._staging)
        if removed := len(self._lost(self._entries)):
            log.warning("Removed %d faces, whose photos are gone, unusable or excluded.", removed)

    def _align(self, planned: list[PlannedFace]) -> list[StoredFace | Skipped]:
        waiting, staged = [], self._interrupted
        for face in planned:
            entry, stamp = staged.get(face.file) or self._present.get(face.file), face.stamp
            if entry and entry.stamp == stamp:
                self._entries[face.file] = entry
            else:
                waiting.append(face)
        self._staged = staged.keys() & self._entries.keys()
        if new := [face for face in waiting if face.file not in self._present]:
            announce_disk(
                f"Aligning {len(new):,} photos", len(new) * new[0].expected_bytes, self._root
            )
        if not self._before:
            self._wanted.write_manifest()
        reasons = self._stage(waiting, len(planned)) if waiting else {}
        results: list[StoredFace | Skipped] = []
        for face in planned:
            file, name = self._kept_as.get(face.file, face.file), face.listed.name
            if entry := self._entries.get(file):
                results.append(
                    StoredFace(file, face.listed.person, name, entry.landmarks, entry.checksum)
                )
            else:
                results.append(Skipped(name, reasons[file]))
        return results

    def _stage(self, waiting: list[PlannedFace], total: int) -> dict[str, str]:
        """Return why each photo that failed did so."""

        def work(face: PlannedFace) -> tuple[Entry, bool] | ImageError | OSError:
            try:
                entry, encoded = face.align(self._present.get(face.file))
            except (ImageError, OSError) as error:
                return error
            if encoded:
                write_file(self._staging / face.file, encoded)
            return entry, bool(encoded)

        reasons, kept = {}, []
        self._staging.mkdir(exist_ok=True)
        results = in_order(work, waiting, thread_count(waiting[0].photo.finder.threads))
        with (
            open_store(self._staging / _JOURNAL) as journal,
            closing(tracked("Aligning", results, total, total - len(waiting))) as aligned,
        ):
            for face, result in zip(waiting, aligned, strict=True):
                if isinstance(result, ImageError):
                    reasons[face.file] = result.reason
                elif isinstance(result, OSError) and self._keep(face):
                    kept.append(face.listed.path)
                elif isinstance(result, OSError):
                    reasons[face.file] = f"it cannot be read ({result.strerror})"
                else:
                    self._entries[face.file], is_new = result
                    if is_new:
                        self._staged.add(face.file)
                        journal.put(face.file, json.dumps(result[0]).encode())
        if kept:
            log.warning(
                "%d photos cannot be reached, such as %s. Their faces are kept.", len(kept), kept[0]
            )
        return reasons

    def _keep(self, face: PlannedFace) -> bool:
        """Keep the face of a photo that cannot be reached, if the set has one."""
        for file in (face.file, *(f"{face.file.rpartition('.')[0]}.{x}" for x in FORMATS)):
            if entry := self._interrupted.get(file) or self._present.get(file):
                self._entries[file], self._kept_as[face.file] = entry, file
                self._staged.update(self._interrupted.keys() & {file})
                return True
        return False

    def _unchanged_or_updated(self) -> set[str]:
        """A face that is replaced from another source is as good as removed."""
        if not self._before or self._before.source == self._wanted.source:
            return set(self._entries)
        return {
            file
            for file, entry in self._entries.items()
            if self._present.get(file, entry).checksum == entry.checksum
        }

    def _lost(self, files: Collection[str]) -> list[str]:
        """The set's faces that are not among `files`, in any format."""
        stems = {file.rpartition(".")[0] for file in files}
        return [file for file in self._present if file.rpartition(".")[0] not in stems]

    def _check_removals(self, files: Collection[str], excluded: Collection[str]) -> None:
        asked_for = set(map(person_folder, excluded))
        lost = [file for file in self._lost(files) if file.rpartition("/")[0] not in asked_for]
        few = min(_FEW_REMOVALS, len(self._present) // 2)
        if self._before and not self._allow_removals and len(lost) > few:
            raise InputError(
                f"This would remove {len(lost):,} of the {len(self._present):,} faces in "
                f"{self._root}, such as {lost[0]}, which came from {self._before.source}. If their "
                f"photos are gone for good, pass {argument('allow_removals', True)}."
            )


def _entries_in(folder: Path, known: dict[str, Entry]) -> dict[str, Entry]:
    """Those that are known or in the folder's journal, of the faces that the folder has."""
    entries = dict(known)
    if (folder / _JOURNAL).exists():
        with open_store(folder / _JOURNAL) as journal:
            entries |= {file: Entry(*json.loads(entry)) for file, entry in journal.items()}
    return {
        file: x
        for file, x in entries.items()
        if sets.is_face_file(file) and (folder / file).exists()
    }
