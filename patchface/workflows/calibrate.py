"""`patchface calibrate`: fit scorers and thresholds, and make a cascade of several models."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from patchface.cascade import Cascade, load_cascade, save_cascade
from patchface.embedding import Embedding, embed_cached, features_of
from patchface.eval.calibration import calibrate_stages, check_people
from patchface.eval.fitting import Method
from patchface.faces.aligned_set import MANIFEST, read_set
from patchface.faces.listing import list_photos
from patchface.faces.locating import Finding
from patchface.faces.recordio import find_records
from patchface.files import StrPath
from patchface.files.cache import digest, file_digest
from patchface.files.errors import InputError
from patchface.files.writing import exclusive, new_folder
from patchface.runtime import Runtime
from patchface.workflows.quantise import at_its_precision

log = logging.getLogger(__name__)

MAX_FACES = 100_000
_FEW_PEOPLE = 100


def calibrate(
    models: StrPath | Sequence[StrPath],
    data: StrPath,
    out: StrPath,
    *,
    scorer: str | None = None,
    far: float | None = None,
    loss: float = 0.0,
    mirror: bool | None = None,
    pca: float | None = None,
    start: str = "em",
    all_people: bool = False,
    aligned: bool = False,
    landmarks: StrPath | None = None,
    detector: StrPath | None = None,
    runtime: Runtime | None = None,
) -> Cascade:
    """Calibrate one model, or several as a cascade's stages, cheapest first, into `out`.

    `data` holds people that the nets have not seen: a folder per person, a list, or an aligned set.
    `out` is a new folder, or the one model itself.
    """
    folders = [models] if isinstance(models, str | PathLike) else models
    loaded = [load_cascade(folder, judges=False) for folder in folders]
    if not loaded:
        raise InputError("There is no model to calibrate.")
    cascade = Cascade(Path(out), tuple(stage for model in loaded for stage in model.stages))
    method = Method(scorer or ("large-margin" if len(cascade.nets) > 1 else "cosine"), pca, start)
    if not (0 <= loss <= 0.1 and (far is None or 0 < far < 0.5)):
        raise InputError("--loss is a fraction up to 0.1, and --far one below 0.5, such as 0.001.")
    photos, people = _unseen_faces(Path(data), all_people=all_people)
    in_place = len(loaded) == 1 and loaded[0].folder.resolve() == cascade.folder.resolve()
    with exclusive(cascade.folder / ".lock") if in_place else new_folder(cascade.folder) as scratch:
        fitted = fit(
            cascade,
            photos,
            people,
            method,
            Finding(landmarks, detector, aligned=aligned),
            runtime or Runtime(),
            far=far,
            loss=loss,
            mirror=mirror,
        )
        save_cascade(fitted, scratch or cascade.folder)
    return load_cascade(out)


def fit(
    cascade: Cascade,
    photos: Sequence[Path],
    people: Sequence[str],
    method: Method,
    finding: Finding,
    runtime: Runtime,
    *,
    far: float | None = None,
    loss: float = 0.0,
    mirror: bool | None = None,
    keep_precision: bool = False,
) -> Cascade:
    """The cascade with judges. A single net is mirrored by default; for speed, several are not."""
    mirror = len(cascade.nets) == 1 if mirror is None else mirror
    whom = people_digest(people)
    photos, people = _distinct(*limited(photos, people))
    check_people(np.array(people), method)
    reader = cascade.reader(photos, finding, runtime.cores)
    nets = cascade.nets
    if not (keep_precision and all(net.precision for net in nets)):
        nets = at_its_precision(nets, photos, people, reader, runtime)
    columns: list[np.ndarray] = []
    for net in nets:
        results = embed_cached(net, photos, reader, runtime, mirror=mirror)
        if not columns and (failed := [x for x in results if not isinstance(x, Embedding)]):
            log.warning("Leaving out %d photos, such as %s", len(failed), failed[0])
            kept = [n for n, result in enumerate(results) if isinstance(result, Embedding)]
            photos, people = [photos[n] for n in kept], [people[n] for n in kept]
            results = [results[n] for n in kept]
            check_people(np.array(people), method)
        columns.append(features_of(results))

    log.info("Fitting %s on %d features.", method.name, sum(x.shape[1] for x in columns))
    remaining, widths = iter(nets), iter(column.shape[1] for column in columns)
    stages = tuple(tuple(next(remaining) for _ in stage) for stage in cascade.stages)
    shares = [[next(widths) for _ in stage] for stage in stages]
    judges, without_first = calibrate_stages(
        method, np.hstack(columns), shares, np.array(people), loss, far
    )
    facts = {
        "people": len(set(people)),
        "faces": len(people),
        "people_digest": whom,
        "false_accept_rate": far,
        "loss": loss,
    }
    log.info("Calibrated %s on %d faces of %d people.", method.name, len(people), facts["people"])
    for number, judge in enumerate(judges[:-1], 1):
        log.info(
            "  Stage %d rejects below %.3g, and accepts from %.3g.",
            number,
            judge.gate.reject,
            judge.gate.accept,
        )
    log.info("  The threshold is %.4g.", judges[-1].gate.threshold)
    if len(set(people)) < _FEW_PEOPLE:
        log.warning("  With fewer than %d people, thresholds are rough.", _FEW_PEOPLE)
    return replace(
        cascade,
        stages=stages,
        judges=judges,
        without_first=without_first,
        mirror=mirror,
        calibration=facts,
    )


def people_digest(people: Sequence[str]) -> str:
    return digest(sorted(set(people)))[:16]


def _distinct(photos: list[Path], people: list[str]) -> tuple[list[Path], list[str]]:
    """A photo and its copy would pass for a genuine pair, and push the threshold up."""
    contents = (file_digest(x) if x.is_file() else str(x) for x in photos)
    kept = sorted({content: index for index, content in enumerate(contents)}.values())
    if len(kept) < len(photos):
        log.warning("Leaving out %d photos that are copies of others.", len(photos) - len(kept))
    return [photos[n] for n in kept], [people[n] for n in kept]


def _unseen_faces(data: Path, *, all_people: bool) -> tuple[list[Path], list[str]]:
    if not (data / MANIFEST).exists():
        if find_records(data):
            raise InputError(f"Make an aligned set of {data} first, with `patchface prepare`.")
        photos, _ = list_photos(data)
        return [photo.path for photo in photos], [photo.person for photo in photos]
    aligned = read_set(data)
    aligned.require(aligned.template, "calibration")
    faces = aligned.faces()
    if aligned.held_out_people and not all_people:
        log.info(
            "Using the %d people that %s holds out. If the nets saw none of it, pass --all-people.",
            *(aligned.held_out_people, data),
        )
        faces = aligned.held_out()
    return [data / face.file for face in faces], [face.person for face in faces]


def limited(
    photos: Sequence[Path], people: Sequence[str], limit: int = MAX_FACES
) -> tuple[list[Path], list[str]]:
    """At most `limit` faces. Photos are dropped before people, but a person keeps two."""
    seen: Counter[str] = Counter()
    first_seen: dict[str, int] = {}
    ranks = []
    for index in np.random.default_rng(0).permutation(len(people)).tolist():
        seen[person := people[index]] += 1
        ranks.append((max(seen[person], 2), first_seen.setdefault(person, len(first_seen)), index))
    kept = sorted(index for *_, index in sorted(ranks)[:limit])
    if len(kept) < len(people):
        log.info("Using %d of the %d faces.", len(kept), len(people))
    return [photos[n] for n in kept], [people[n] for n in kept]
