"""`patchface detect`: every face in some photos, as a table and drawn."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from patchface.faces.datasets.folders import DRAWN, gather_photos
from patchface.faces.detection import detect_faces
from patchface.faces.drawing import drawn
from patchface.faces.face import Face
from patchface.faces.images import ImageError, read_image
from patchface.faces.yunet import open_detector
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.parallel import in_order, thread_count
from patchface.files.tables import write_csv
from patchface.files.writing import write_file
from patchface.progress import tracked

log = logging.getLogger(__name__)

_POINTS = ("left_eye", "right_eye", "nose", "left_mouth", "right_mouth")
_COLUMNS = ["photo", "x", "y", "width", "height", "score"]
_COLUMNS += [f"{point}_{axis}" for point in _POINTS for axis in "xy"]


@dataclass(frozen=True)
class Detections:
    faces: dict[str, list[Face]]
    """By photo, the most prominent first. A photo without any has an empty list."""
    skipped: list[str]
    """The photos that could not be read."""

    def save(self, path: Path) -> None:
        rows = []
        for photo, faces in self.faces.items():
            for face in faces:
                box, points = np.round(face.box, 1), face.landmarks.round(1).ravel()
                rows.append([photo, *box.tolist(), round(face.score, 3), *points.tolist()])
        write_csv(path, _COLUMNS, rows)

    def __str__(self) -> str:
        counts = list(map(len, self.faces.values()))
        return (
            f"{sum(counts):,} faces in {len(counts):,} photos, of which {counts.count(0):,} have "
            f"none; {len(self.skipped):,} photos skipped"
        )


def detect(
    photos: StrPath | Iterable[StrPath],
    *,
    out: StrPath | None = None,
    draw: StrPath | None = None,
    detector: StrPath | None = None,
    threads: int | None = None,
) -> Detections:
    """Find the faces in photos, and in the photos in folders.

    `out` is a CSV file. The folder `draw` gets each photo that has faces, with them marked.
    """
    if out is not None and Path(out).suffix.lower() != ".csv":
        raise InputError(f"{argument('out')} must end in .csv, and {out} does not.")
    given = [Path(x) for x in ([photos] if isinstance(photos, str | PathLike) else photos)]
    paths, unread = gather_photos(given)
    if not (paths := list(dict.fromkeys(paths))):
        raise InputError("There is no photo that can be read.")
    yunet, drawings = open_detector(detector, threads), _drawings(paths, draw)

    def search(path: Path) -> list[Face] | None:
        try:
            image = read_image(path)
        except ImageError as error:
            if given == [path]:
                raise
            log.warning("Skipped %s", error)
            return None
        if (faces := detect_faces(image, yunet)) and drawings:
            write_file(drawings[path], drawn(image, faces, [f"{x.score:.2f}" for x in faces]))
        return faces

    results = tracked("Detecting", in_order(search, paths, thread_count(threads)), len(paths))
    found = dict(zip(map(str, paths), results, strict=True))
    detections = Detections(
        {photo: faces for photo, faces in found.items() if faces is not None},
        [*(photo for photo, faces in found.items() if faces is None), *map(str, unread)],
    )
    if out is not None:
        detections.save(Path(out))
    return detections


def _drawings(paths: Sequence[Path], folder: StrPath | None) -> dict[Path, Path]:
    """Named as their photos and laid out as they are, with an ending that no photo has."""
    if folder is None:
        return {}
    whole = [Path(os.path.normpath(x.absolute())) for x in paths]
    top = os.path.commonpath([x.parent for x in whole])
    names = (f"{x.relative_to(top)}{DRAWN}" for x in whole)
    return {path: Path(folder, name) for path, name in zip(paths, names, strict=True)}
