"""`patchface identify`: a name, or none, for every face in some photos."""

import math
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Unpack

from patchface.faces.reader import FaceOptions
from patchface.files import StrPath
from patchface.inference.runtime import Runtime
from patchface.model.photo_job import Paths, PhotoJob, write_faces
from patchface.search import gallery_file
from patchface.search.gallery import STRANGERS, Match, open_gallery
from patchface.search.sightings import sight


@dataclass(frozen=True)
class Identifications:
    matches: dict[str, list[Match]]
    """By photo, the most prominent face first. A photo without any has an empty list."""
    threshold: float
    skipped: list[str]
    """The photos that could not be read."""

    def save(self, path: StrPath) -> None:
        rows = (
            (photo, x.face, [x.person or "", "" if math.isnan(x.score) else round(x.score, 4)])
            for photo, matches in self.matches.items()
            for x in matches
            if x.face
        )
        write_faces(path, ["person", "score"], rows)

    def __str__(self) -> str:
        matches = list(chain(*self.matches.values()))
        return (
            f"{sum(map(bool, matches)):,} of {len(matches):,} faces in {len(self.matches):,} "
            f"photos named, at the threshold {self.threshold:.4g}; {len(self.skipped):,} photos "
            "skipped"
        )


def identify(
    gallery: StrPath,
    photos: Paths,
    *,
    out: StrPath | None = None,
    draw: StrPath | None = None,
    strangers: float = STRANGERS,
    model: StrPath | None = None,
    runtime: Runtime | None = None,
    **face_options: Unpack[FaceOptions],
) -> Identifications:
    """Name the faces in photos, and in the photos in folders, but at most a share of `strangers`.

    `out` is a CSV file. The folder `draw` gets each photo that has faces, with their names.
    """
    gallery_file.require(Path(gallery))
    job = PhotoJob(photos, out=out, draw=draw)
    with open_gallery(
        gallery, model, strangers=strangers, runtime=runtime, **face_options
    ) as opened:
        # A request that cannot be met is refused before the work.
        seen = sight(opened.model, job, first=lambda: opened.threshold)
        threshold = opened.threshold
        pairs = zip(opened.search(seen.features), chain(*seen.faces.values()), strict=True)
        matches = [replace(match, face=face) for match, face in pairs]
    found = Identifications(seen.by_photo(matches), threshold, job.skipped)
    if out is not None:
        found.save(out)
    if draw is not None:
        seen.draw(job, [match.person or "?" for match in matches], opened.model.runtime.cores)
    return found
