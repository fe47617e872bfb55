"""`patchface prepare`: from photos of people to an aligned set that Caffe can train on."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from patchface.faces.alignment import Template, find_template
from patchface.faces.datasets import aligned_set as sets
from patchface.faces.datasets import recordio
from patchface.faces.datasets.aligned_set import AlignedSet, StoredFace
from patchface.faces.datasets.exclusion import people_named_in
from patchface.faces.datasets.listing import ListedPhoto, Skipped, list_photos, summarised
from patchface.faces.datasets.photo_list import read_photo_list
from patchface.faces.reader import FaceFinder, FaceOptions
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.paths import located
from patchface.files.tables import where_paths_start
from patchface.files.writing import is_vacant, working_in
from patchface.preparation.aligning import FORMATS, found_template, plan_faces
from patchface.preparation.update import Update

log = logging.getLogger(__name__)

SAMPLE = "sample"
"""As a source, the ORL faces."""

_SAMPLE_HELD_OUT = 12


def prepare(
    source: StrPath,
    out: StrPath,
    *,
    images: StrPath | None = None,
    template: str | None = None,
    unlabelled: bool = False,
    hold_out: int | None = None,
    exclude: StrPath | None = None,
    image_format: str = "png",
    allow_removals: bool = False,
    threads: int | None = None,
    **face_options: Unpack[FaceOptions],
) -> AlignedSet:
    """Align a folder per person, a list of photos and people, or a RecordIO set, into `out`.

    A list's paths start from `images`, from the folder that it names, or from its own.
    The template is seeta-256 by default. Faces that are `aligned` already, as those of RecordIO
    are, stay as they are, and `template` says how they were aligned.
    A second call keeps the faces that are done, so it both continues and brings a set up to date.
    It removes more than a few faces only if `allow_removals`.
    """
    preparation = Preparation(
        source,
        FaceFinder(threads=threads, **face_options),
        template,
        images=Path(images) if images else None,
        unlabelled=unlabelled,
        hold_out=hold_out,
        exclude=exclude,
        image_format=image_format,
        allow_removals=allow_removals,
    )
    with preparation.into(Path(out)) as faces:
        return faces


@dataclass(frozen=True)
class Preparation:
    source: StrPath
    finder: FaceFinder
    template: str | None
    images: Path | None = None
    unlabelled: bool = False
    hold_out: int | None = None
    least_held_out: int | None = None
    """In place of `hold_out`: a tenth of the people, and at least so many."""
    exclude: StrPath | None = None
    image_format: str = "png"
    allow_removals: bool = False
    takes_any_template: bool = False
    """`template` is only for photos. Faces that turn out to be aligned keep their own."""
    parent: AlignedSet | None = None
    """The set from which a list chooses faces, as `audit` writes one for a set."""

    @contextmanager
    def for_run(self, root: Path) -> Iterator[AlignedSet]:
        """The source itself if it is an aligned set, and else as `into` gives it."""
        if not sets.is_aligned_set(self.source):
            is_records = recordio.find_records(Path(self.source))
            template = None if is_records else self.template
            with replace(self, template=template, takes_any_template=True).into(root) as faces:
                yield faces
        elif self.exclude:
            raise InputError(
                f"{self.source} is prepared already, so nobody can be excluded from it."
            )
        else:
            yield sets.read_set(Path(self.source))

    @contextmanager
    def into(self, root: Path) -> Iterator[AlignedSet]:
        """Yield the set as it will be. It becomes so only if the block ends well."""
        job = self._completed()._noticing_crops(root)
        source, template = Path(job.source), job._template()
        came_aligned = job.parent.came_aligned if job.parent else job.finder.aligned
        faces = AlignedSet(root, template, str(source.resolve()), came_aligned=came_aligned)
        _check_destination(faces)
        if job.parent and root.resolve().is_relative_to(job.parent.root):
            raise InputError(
                f"{source} lists faces of {root} itself. Name another {argument('out')}."
            )
        with working_in(root):
            _check_destination(faces)  # another may have got here first
            update = Update(faces, allow_removals=job.allow_removals)
            listed, skipped = job._listed(update.photos)
            if not sets.is_aligned_set(root) and not any(os.path.lexists(x.path) for x in listed):
                raise InputError(
                    f"None of the photos in {source} is found, such as {listed[0].path}. "
                    f"{where_paths_start()}"
                )
            hold_out, excluded = job._hold_out(listed), job._excluded(listed)
            skipped += [
                Skipped(x.name, "its person is excluded") for x in listed if x.person in excluded
            ]
            listed = [photo for photo in listed if photo.person not in excluded]
            if not listed:
                raise InputError(f"{job.exclude} excludes everybody.")
            sets.check_hold_out(hold_out, Counter(photo.person for photo in listed))
            planned = plan_faces(listed, job.finder, template, job.image_format, job.parent)
            with update.staged(planned, excluded) as results:
                found = [x for x in results if isinstance(x, StoredFace)]
                skipped += [x for x in results if isinstance(x, Skipped)]
                if not found:
                    raise InputError(f"No face could be aligned. {'; '.join(summarised(skipped))}.")
                if job.parent and hold_out is None:
                    unseen = {face.person for face in job.parent.held_out()}
                    faces, found = sets.with_splits(faces, found, unseen)
                else:
                    faces, found = sets.with_splits(faces, found, hold_out)
                yield faces
                update.commit(faces, found, skipped)
        _announce(faces, skipped)

    def _listed(self, expected: Collection[str] = ()) -> tuple[list[ListedPhoto], list[Skipped]]:
        source, images = Path(self.source), self.images
        return list_photos(source, images=images, unlabelled=self.unlabelled, expected=expected)

    def _completed(self) -> Preparation:
        """With what follows from the kind of source."""
        if self.image_format not in FORMATS:
            raise InputError(f"The format must be png or jpg, not {self.image_format!r}.")
        if self.source == SAMPLE and not Path(SAMPLE).exists():
            from patchface.faces.datasets.orl import sample_faces

            photos, landmarks = sample_faces()
            hold_out = _SAMPLE_HELD_OUT if self.hold_out is None else self.hold_out
            finder = replace(self.finder, landmarks=landmarks)
            return replace(self, source=photos, finder=finder, hold_out=hold_out)
        if sets.is_aligned_set(self.source):
            raise InputError(f"{self.source} is aligned already. Use it, or start from its photos.")
        if recordio.find_records(Path(self.source)):
            finder = replace(self.finder, aligned=True)
            return replace(self, finder=finder, template=self.template or recordio.TEMPLATE)
        if Path(self.source).is_file() and (parent := self._parent()):
            named = None if self.takes_any_template else self.template
            parent.require(find_template(named) if named else parent.template, argument("template"))
            finder = replace(self.finder, aligned=True)
            return replace(self, finder=finder, template=parent.template.name, parent=parent)
        return self

    def _parent(self) -> AlignedSet | None:
        table, entries = read_photo_list(Path(self.source))
        first = located(table.folder(self.images), next(entries).photo)
        return sets.enclosing_sets([first]).get(first)

    def _noticing_crops(self, root: Path) -> Preparation:
        """Faces that are aligned already are not aligned twice. A set stays what it began as."""
        finder, before = self.finder, sets.read_set(root) if sets.is_aligned_set(root) else None
        if finder.aligned or finder.landmarks or (before and not before.came_aligned):
            return self
        named = None if self.takes_any_template else self.template
        asked = find_template(named) if named else None
        if before:
            found = asked or before.template
        else:
            listed, _ = self._listed()
            if not (seen := found_template(listed, finder)):
                return self
            found, are_all = seen
            if not are_all or asked not in (None, found):
                log.warning(
                    "%s photos in %s are faces aligned to %s, and aligning them again may leave "
                    "black edges. %s with %s takes them as they are.",
                    *("The" if are_all else "Most", self.source, found.name),
                    *(argument("aligned", True), argument("template", found.name)),
                )
                return self
            log.info("The faces in %s are aligned to %s, and stay so.", self.source, found.name)
        return replace(self, finder=replace(finder, aligned=True), template=found.name)

    def _template(self) -> Template:
        if self.finder.aligned and (self.finder.landmarks or not self.template):
            raise InputError(
                f"Faces that are aligned already take their {argument('template')}, and no "
                "landmarks."
            )
        return find_template(self.template or "seeta-256")

    def _hold_out(self, listed: list[ListedPhoto]) -> int | None:
        if self.least_held_out is None:
            return self.hold_out
        if (people := len({photo.person for photo in listed})) < self.least_held_out + 2:
            raise InputError(
                f"{self.source} has {people} people, and this takes {self.least_held_out + 2}."
            )
        return max(people // 10, self.least_held_out)

    def _excluded(self, listed: list[ListedPhoto]) -> set[str]:
        if self.exclude is None:
            return set()
        # RecordIO counts its people from 0, and CASIA's 0000513 must not pass for its person 513.
        people, is_counted = {photo.person for photo in listed}, listed[0].offset is not None
        excluded = people_named_in(Path(self.exclude), people, exactly=is_counted)
        log.info("Excluding %d people named in %s.", len(excluded), self.exclude)
        return excluded


def _check_destination(faces: AlignedSet) -> None:
    root, out = faces.root, argument("out")
    if root.resolve().is_relative_to(faces.source):
        raise InputError(f"{root} is inside the photos' folder. Name an {out} outside it.")
    if is_vacant(root):
        return
    if not sets.is_aligned_set(root):
        raise InputError(f"{root} holds other files. Name an empty {out}.")
    if (template := sets.read_set(root).template) != faces.template:
        raise InputError(
            f"{root} holds faces aligned to {template.name}. Remove it, or name another {out}."
        )


def _announce(faces: AlignedSet, skipped: list[Skipped]) -> None:
    if skipped:
        log.warning("Skipped %d files, which %s lists:", len(skipped), faces.root / "skipped.csv")
        for reason in summarised(skipped):
            log.warning("  %s", reason)
    log.info(
        "%s: %s faces of %s people to train on, and %s people held out.",
        *(faces.root, f"{faces.images:,}", f"{faces.people:,}", faces.held_out_people),
    )
