"""`patchface eval people`: a model on all pairs of a user's labelled photos."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np

from patchface.eval.all_pairs import HIGHEST_RATE
from patchface.eval.identification import random_splits
from patchface.eval.population import Population
from patchface.eval.rates import ENOUGH_FALSE_ACCEPTS
from patchface.eval.report.folder import written
from patchface.eval.report.measures import HEADLINE_ACCEPTS, check_rate
from patchface.eval.report.open_set import AtThreshold, OpenSetReport
from patchface.eval.scoring.fitting import PLAIN
from patchface.evaluation.features import embed_photos
from patchface.evaluation.job import PlainOptions, open_job
from patchface.evaluation.open_set import OpenSet, Trial
from patchface.evaluation.subjects import Subjects, read_subjects
from patchface.files import StrPath
from patchface.files.cache import digest
from patchface.files.errors import InputError
from patchface.files.naming import argument, command

_LARGEST_DEFAULT_GALLERY = 1000


def evaluate_people(
    model: StrPath,
    people: StrPath,
    *,
    images: StrPath | None = None,
    group_by: str | None = None,
    far: float | None = None,
    gallery_size: int | None = None,
    seed: int = 0,
    all_people: bool = False,
    **options: Unpack[PlainOptions],
) -> OpenSetReport:
    """Score all pairs of a folder per person, a list or an aligned set, and search galleries.

    A list's column `group`, or `group_by`, adds each group's error rates: of the model's verdicts
    or, if it has none or `far` is given, at the threshold for that false-accept rate.
    Of an aligned set that holds people out, only those are scored, unless `all_people`.
    A list's paths start from `images`, from the folder that it names, or from its own.
    """
    job, path = open_job(model, "cosine", **options), Path(people)
    if job.settings and job.settings.name not in PLAIN:
        raise InputError(
            f"{job.settings.name} must be fitted, and never on the people whom it is tested on. "
            f"Fit it on others with {command('calibrate')}, or choose {' or '.join(PLAIN)}."
        )
    check_rate(far)
    if seed < 0:
        raise InputError(f"{argument('seed')} is from 0.")
    folder = Path(images) if images else None
    subjects = read_subjects(path, job.model, folder, group_by, all_people=all_people)
    faces = subjects.faces
    size = _gallery_size(faces.people, gallery_size, path)
    embedded = embed_photos(job.model, faces.photos, job.mirror, is_own=job.settings is None)
    usable = np.isfinite(embedded.features).all(axis=1) & all(embedded.widths)
    population = Population.of(faces.people, usable)
    if len(np.unique(population.person[population.usable])) < 2:
        raise InputError(
            f"Faces were found in {population.usable.sum():,} photos of {path}, and of fewer than "
            f"two people. For faces that are aligned already, pass {argument('aligned', True)}."
        )
    everybody = np.arange(len(faces.photos))
    trial = Trial(everybody[:0], everybody, random_splits(population.person, size, seed))
    test = OpenSet(job, faces, subjects.names, embedded, population, [trial])
    pairs_digest = digest([x.face_digest for x in faces.photos], population.person.tolist())[:16]
    facts: dict[str, object] = {
        "protocol": "all pairs, and random galleries with one photo a person",
        "data": str(path),
        "seed": seed,
        "copies": subjects.copies,
        "without_face": int((~population.usable).sum()),
        "pairs_digest": pairs_digest,
        "galleries_digest": digest(pairs_digest, size, seed)[:16],
    }
    report = test.report("people", path.resolve().name, facts)
    notes = [*report.notes, *subjects.notes, *_unusable(population, subjects.names)]
    return written(_with_error_rates(replace(report, notes=notes), test, subjects, far), job.out)


def _gallery_size(people: np.ndarray, asked: int | None, path: Path) -> int:
    counts = np.unique(people, return_counts=True)[1]
    if (most := min(int((counts > 1).sum()), len(counts) - 1)) < 1:
        raise InputError(f"{path} needs two people or more, and two different photos of one.")
    if asked is None:
        return min(most, len(counts) // 2, _LARGEST_DEFAULT_GALLERY)
    if not 1 <= asked <= most:
        raise InputError(
            f"{argument('gallery_size')} is from 1 to {most:,} here: a member needs two photos, "
            "and somebody must be a stranger."
        )
    return asked


def _unusable(population: Population, names: Sequence[str]) -> list[str]:
    if population.usable.all():
        return []
    unusable = np.flatnonzero(~population.usable)
    genuine, kept = (
        population.pairs(x)[0] for x in (np.arange(len(names)), np.flatnonzero(population.usable))
    )
    return [
        f"No face could be read in {len(unusable):,} of the {len(names):,} photos, such as "
        f"{names[unusable[0]]}. Their genuine pairs, {1 - kept / genuine:.2%} of all, count as "
        "rejected, and their impostor pairs are not counted."
    ]


def _with_error_rates(
    report: OpenSetReport, test: OpenSet, subjects: Subjects, far: float | None
) -> OpenSetReport:
    """Of the model's verdicts, if it has any; and at a common threshold, if that is wanted."""

    def decided(rule: str, threshold: float, *, is_own: bool) -> AtThreshold:
        accepts = test.accepts(subjects.group, None if is_own else threshold)
        groups = {name: accepts.rates(n) for n, name in enumerate(subjects.groups)}
        unsure = accepts.unsure if is_own else None
        return AtThreshold(rule, threshold, accepts.rates(), groups, unsure)

    if test.job.settings is None:
        own = test.job.model.scorers[-1].thresholds.accept
        report = replace(report, verdicts=decided("The model's own verdicts", own, is_own=True))
    if far is None and (report.verdicts or not subjects.groups):
        return report
    curve = report.result.verification
    has_enough = HEADLINE_ACCEPTS * curve.impostors >= ENOUGH_FALSE_ACCEPTS
    rate = far or (HEADLINE_ACCEPTS if has_enough else HIGHEST_RATE)
    figures, words = curve.figures(rate), f"{100 * rate:g}% false accepts"
    if None in (figures["mean"], figures["threshold"]):
        note = f"No threshold gives {words} here, so no error rates are given at it."
        return replace(report, notes=[*report.notes, note])
    rule = f"At {figures['threshold']:.4g}, the threshold for {words}"
    return replace(report, common=decided(rule, figures["threshold"], is_own=False))
