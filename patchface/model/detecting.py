"""`patchface detect`: every face in some photos, as a table and drawn."""

from dataclasses import dataclass
from pathlib import Path

from patchface.faces.detection import detect_faces
from patchface.faces.face import Face
from patchface.faces.images import read_image
from patchface.faces.yunet import open_detector
from patchface.files import StrPath
from patchface.files.parallel import thread_count
from patchface.model.photo_job import Paths, PhotoJob, write_faces

_POINTS = ("left_eye", "right_eye", "nose", "left_mouth", "right_mouth")
_COLUMNS = ["score", *(f"{point}_{axis}" for point in _POINTS for axis in "xy")]


@dataclass(frozen=True)
class Detections:
    faces: dict[str, list[Face]]
    """By photo, the most prominent first. A photo without any has an empty list."""
    skipped: list[str]
    """The photos that could not be read."""

    def save(self, path: StrPath) -> None:
        rows = (
            (photo, face, [round(face.score, 3), *face.landmarks.round(1).ravel().tolist()])
            for photo, faces in self.faces.items()
            for face in faces
        )
        write_faces(path, _COLUMNS, rows)

    def __str__(self) -> str:
        counts = list(map(len, self.faces.values()))
        return (
            f"{sum(counts):,} faces in {len(counts):,} photos, of which {counts.count(0):,} have "
            f"none; {len(self.skipped):,} photos skipped"
        )


def detect(
    photos: Paths,
    *,
    out: StrPath | None = None,
    draw: StrPath | None = None,
    detector: StrPath | None = None,
    threads: int | None = None,
) -> Detections:
    """Find the faces in photos, and in the photos in folders.

    `out` is a CSV file. The folder `draw` gets each photo that has faces, with them marked.
    """
    job = PhotoJob(photos, out=out, draw=draw)
    yunet = open_detector(detector, threads)

    def search(path: Path) -> list[Face]:
        faces = detect_faces(image := read_image(path), yunet)
        job.draw(path, faces, [f"{face.score:.2f}" for face in faces], image)
        return faces

    detections = Detections(job.each("Detecting", search, thread_count(threads)), job.skipped)
    if out is not None:
        detections.save(out)
    return detections
