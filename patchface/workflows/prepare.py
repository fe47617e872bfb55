"""`patchface prepare`: from photos of people to an aligned set that Caffe can train on."""

import json
import logging
import re
import zlib
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2

from patchface.faces import aligned_set as sets
from patchface.faces import recordio
from patchface.faces.aligned_set import AlignedSet, Face
from patchface.faces.alignment import Template, align, find_template
from patchface.faces.images import PhotoError
from patchface.faces.listing import Photo, Skipped, list_photos, people_named_in
from patchface.faces.locating import Finding, Locator, open_locator
from patchface.faces.reader import as_aligned
from patchface.files import StrPath
from patchface.files.cache import digest
from patchface.files.errors import InputError
from patchface.files.parallel import in_order, thread_count
from patchface.files.store import open_store
from patchface.files.tables import write_csv
from patchface.files.writing import exclusive, is_vacant, write_file
from patchface.progress import progress

log = logging.getLogger(__name__)

SAMPLE = "sample"
"""As a source, the ORL faces."""

_SAMPLE_HELD_OUT = 12
_ENCODINGS = {"png": [], "jpg": [cv2.IMWRITE_JPEG_QUALITY, 95]}


def prepare(
    source: StrPath,
    out: StrPath,
    *,
    template: str | None = None,
    aligned: bool = False,
    unlabelled: bool = False,
    landmarks: StrPath | None = None,
    detector: StrPath | None = None,
    hold_out: int | None = None,
    exclude: StrPath | None = None,
    image_format: str = "png",
    threads: int | None = None,
) -> AlignedSet:
    """Align a folder per person, a list of photos and people, or a RecordIO set, into `out`.

    The template is seeta-256 by default. Faces that are `aligned` already, as those of RecordIO
    are, stay as they are, and `template` says how they were aligned.
    A second call keeps the faces that are done, so it both continues and brings a set up to date.
    """
    cores = thread_count(threads)
    if recordio.find_records(Path(source)):
        aligned, template = True, template or recordio.TEMPLATE
    if aligned and (landmarks or not template):
        raise InputError("Faces that are aligned already take their --template, and no landmarks.")
    target = find_template(template or "seeta-256")
    if image_format not in _ENCODINGS:
        raise InputError(f"The format must be png or jpg, not {image_format!r}.")
    if source == SAMPLE and not Path(source).exists():
        from patchface.faces.orl import sample_faces

        source, landmarks = sample_faces()
        hold_out = _SAMPLE_HELD_OUT if hold_out is None else hold_out
    faces = AlignedSet(Path(out), target, str(Path(source).resolve()), came_aligned=aligned)
    _check_destination(faces)
    photos, skipped = _select(Path(source), exclude, unlabelled=unlabelled)
    finding = Finding(landmarks, detector)
    locator = None if aligned else open_locator([x.path for x in photos], finding, cores)
    if aligned:
        _check_size(photos, target)

    with exclusive(faces.root / ".lock"):
        _check_destination(faces)  # another may have got here first
        faces.write_manifest()
        files = _file_names(photos, image_format)
        stamps = [_stamp(x, file, locator) for x, file in zip(photos, files, strict=True)]
        results = _align_all(faces, photos, files, stamps, locator, cores)
        found = [x for x in results if isinstance(x, Face)]
        skipped += [x for x in results if isinstance(x, Skipped)]
        _report_skipped(faces.root / "skipped.csv", skipped)
        if not found:
            raise InputError(f"No face could be aligned. {faces.root / 'skipped.csv'} says why.")
        faces = _finish(faces, found, hold_out)
    log.info(
        "%s: %s faces of %s people to train on, and %s people held out.",
        *(faces.root, f"{faces.images:,}", f"{faces.people:,}", faces.held_out_people),
    )
    return faces


def faces_for(
    source: StrPath,
    out: Path,
    template: str,
    finding: Finding,
    *,
    hold_out: Callable[[], int | None] = lambda: None,
    unlabelled: bool = False,
    exclude: StrPath | None = None,
) -> AlignedSet:
    """A run's faces: `source` if it is an aligned set, and else what `prepare` makes of it."""
    if Path(source, sets.MANIFEST).exists():
        if exclude:
            raise InputError(f"{source} is prepared already, so nobody can be excluded from it.")
        return sets.read_set(Path(source))
    return prepare(
        source,
        out,
        template=None if recordio.find_records(Path(source)) else template,
        unlabelled=unlabelled,
        landmarks=finding.landmarks,
        detector=finding.detector,
        hold_out=hold_out(),
        exclude=exclude,
    )


def _check_destination(faces: AlignedSet) -> None:
    if faces.root.resolve().is_relative_to(faces.source):
        raise InputError(f"{faces.root} is inside the photos' folder. Name an --out outside it.")
    if is_vacant(faces.root):
        return
    if not (faces.root / sets.MANIFEST).exists():
        raise InputError(f"{faces.root} holds other files. Name an empty --out.")
    old = sets.read_set(faces.root)
    if (old.source, old.template) != (faces.source, faces.template):
        raise InputError(
            f"{faces.root} holds the faces of {old.source}, aligned to {old.template.name}. "
            "Remove it, or name another --out."
        )


def _check_size(photos: list[Photo], template: Template) -> None:
    """A wrong template is refused now, and not after every face has been skipped."""
    for photo in photos:
        try:
            image = photo.read()
        except PhotoError:
            continue
        as_aligned(photo.path, image, template)
        return


def _select(
    source: Path, exclude: StrPath | None, *, unlabelled: bool
) -> tuple[list[Photo], list[Skipped]]:
    _refuse_aligned([source / sets.MANIFEST])
    photos, skipped = list_photos(source, unlabelled=unlabelled)
    _refuse_aligned([photo.path for photo in photos])
    if exclude is not None:
        # RecordIO counts its people from 0, and CASIA's 0000513 must not pass for its person 513.
        people, is_counted = {photo.person for photo in photos}, photos[0].offset is not None
        excluded = people_named_in(Path(exclude), people, exactly=is_counted)
        log.info("Excluding %d people named in %s.", len(excluded), exclude)
        skipped += [
            Skipped(x.name, "its person is excluded") for x in photos if x.person in excluded
        ]
        photos = [photo for photo in photos if photo.person not in excluded]
    if not photos:
        raise InputError(f"{exclude} excludes everybody.")
    return photos, skipped


def _refuse_aligned(files: list[Path]) -> None:
    for aligned in sets.enclosing_sets(files).values():
        raise InputError(f"{aligned.root} is aligned already. Use it, or start from its photos.")


def _file_names(photos: list[Photo], suffix: str) -> list[str]:
    """images/PERSON/PHOTO, in characters that are safe in any list, shell or file system."""

    def safe(name: str) -> str:
        plain = re.sub(r"[^\w.-]|^[.-]", "_", name)[:48]
        return plain if plain == name else f"{plain}-{digest(name)[:8]}"

    stems = [f"images/{safe(photo.person)}/{safe(Path(photo.name).stem)}" for photo in photos]
    uses = Counter(stem.casefold() for stem in stems)
    return [
        f"{stem}.{suffix}"
        if uses[stem.casefold()] == 1
        else f"{stem}-{digest(x.name)[:8]}.{suffix}"
        for stem, x in zip(stems, photos, strict=True)
    ]


def _stamp(photo: Photo, file: str, locator: Locator | None) -> str:
    """Changes whenever the aligned face could."""
    status = photo.path.stat() if photo.path.is_file() else None
    version = status and (status.st_size, status.st_mtime_ns)
    return digest(photo.name, photo.person, file, version, locator and locator.key(photo.path))


def _align_all(
    faces: AlignedSet,
    photos: list[Photo],
    files: list[str],
    stamps: list[str],
    locator: Locator | None,
    cores: int,
) -> list[Face | Skipped]:
    results: dict[int, Face | Skipped] = {}

    def work(index: int) -> Face | Skipped:
        return _align_one(photos[index], faces.root, files[index], faces.template, locator)

    with open_store(faces.root / ".journal.sqlite") as journal:
        for index, (photo, file) in enumerate(zip(photos, files, strict=True)):
            stamp, *made = json.loads(journal.get(file) or "[null]")
            if stamp == stamps[index] and (faces.root / file).exists():
                results[index] = Face(file, photo.person, photo.name, *made)
        waiting = [index for index in range(len(photos)) if index not in results]
        with (
            closing(in_order(work, waiting, cores)) as aligned,
            progress("Aligning", len(photos), len(results)) as bar,
        ):
            for index, result in zip(waiting, aligned, strict=True):
                if isinstance(result, Face):
                    entry = [stamps[index], result.landmarks, result.checksum]
                    journal.put(result.file, json.dumps(entry).encode())
                results[index] = result
                bar.advance()
        kept = {result.file for result in results.values() if isinstance(result, Face)}
        # Faces whose photos are gone or excluded must not linger in the set.
        for file in journal.keys() - kept:
            if (faces.root / file).resolve().is_relative_to(faces.root.resolve() / "images"):
                (faces.root / file).unlink(missing_ok=True)
    return [results[index] for index in range(len(photos))]


def _align_one(
    photo: Photo, root: Path, file: str, template: Template, locator: Locator | None
) -> Face | Skipped:
    try:
        image = photo.read()
        if locator:
            face = align(image, locator.locate(photo.path, image), template)
        else:
            face = as_aligned(photo.path, image, template)
    except PhotoError as error:
        return Skipped(photo.name, error.reason)
    suffix = file.rpartition(".")[2]
    encoded = cv2.imencode(f".{suffix}", face.image, _ENCODINGS[suffix])[1].tobytes()
    write_file(root / file, encoded)
    landmarks = face.landmarks.ravel().round(2).tolist()
    return Face(file, photo.person, photo.name, landmarks, zlib.crc32(encoded))


def _report_skipped(path: Path, skipped: list[Skipped]) -> None:
    write_csv(path, ["photo", "reason"], [(x.name, x.reason) for x in skipped])
    if skipped:
        log.warning("Skipped %d files, which %s lists:", len(skipped), path)
        for reason, count in Counter(x.reason for x in skipped).most_common(5):
            example = next(x.name for x in skipped if x.reason == reason)
            log.warning("  %s%s: %s", example, f" and {count - 1} more" * (count > 1), reason)


def _finish(faces: AlignedSet, found: list[Face], hold_out: int | None) -> AlignedSet:
    splits = sets.assign_splits(found, hold_out)
    found = [replace(face, split=split) for face, split in zip(found, splits, strict=True)]
    faces = replace(
        faces,
        complete=True,
        people=sets.write_lists(faces.root, found),
        images=splits.count("train"),
        validation_images=splits.count("val"),
        held_out_people=len({face.person for face in found if face.split == "held-out"}),
        content=sets.content_of(found),
    )
    faces.write_manifest()
    return faces
