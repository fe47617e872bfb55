"""`patchface cluster`: the faces in some photos, grouped by person."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Unpack

from patchface.faces.face import Face
from patchface.faces.reader import FaceOptions
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.inference.runtime import Runtime
from patchface.model.loading import load
from patchface.model.photo_job import Paths, PhotoJob, write_faces
from patchface.search.grouping import default_threshold, group_faces
from patchface.search.matching import Matcher
from patchface.search.sightings import sight


class Member(NamedTuple):
    photo: str
    face: Face


@dataclass(frozen=True)
class Clusters:
    groups: list[list[Member]]
    """The largest first. The table numbers them from 1."""
    threshold: float
    skipped: list[str]
    """The photos that could not be read."""

    def save(self, path: StrPath) -> None:
        rows = ((*x, [number]) for number, group in enumerate(self.groups, 1) for x in group)
        write_faces(path, ["group"], rows)

    def __str__(self) -> str:
        sizes = list(map(len, self.groups))
        return (
            f"{sum(sizes):,} faces in {len(sizes):,} groups, of which {sizes.count(1):,} have one "
            f"face, at the threshold {self.threshold:.4g}; {len(self.skipped):,} photos skipped"
        )


def cluster(
    model: StrPath,
    photos: Paths,
    *,
    out: StrPath | None = None,
    draw: StrPath | None = None,
    threshold: float | None = None,
    runtime: Runtime | None = None,
    **face_options: Unpack[FaceOptions],
) -> Clusters:
    """Group every face in photos, and in the photos in folders. A higher `threshold` splits more.

    `out` is a CSV file. The folder `draw` gets each photo that has faces, with their groups.
    """
    if threshold is not None and not math.isfinite(threshold):
        raise InputError(f"{argument('threshold')} must be a number.")
    job = PhotoJob(photos, out=out, draw=draw)
    loaded = load(model, runtime=runtime, **face_options)
    matcher, cores = Matcher(loaded), loaded.runtime.cores
    seen = sight(loaded, job)
    if threshold is None:
        threshold = default_threshold(matcher, len(seen.features))
    numbers = group_faces(matcher, seen.features, threshold, cores).tolist()
    groups: list[list[Member]] = [[] for _ in set(numbers)]
    members = (Member(photo, face) for photo, faces in seen.faces.items() for face in faces)
    for member, number in zip(members, numbers, strict=True):
        groups[number - 1].append(member)
    clusters = Clusters(groups, threshold, job.skipped)
    if out is not None:
        clusters.save(out)
    if draw is not None:
        seen.draw(job, list(map(str, numbers)), cores)
    return clusters
