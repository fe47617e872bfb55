"""`patchface audit`: what is wrong with a set of labelled photos, and the set without it."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack, get_args

from patchface.faces.datasets.folders import has_photo_suffix
from patchface.faces.datasets.listing import ListedPhoto, summarised
from patchface.faces.datasets.photo_list import BOX_COLUMNS, as_listed
from patchface.faces.labelled import list_faces
from patchface.faces.reader import FaceOptions
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.tables import write_csv
from patchface.files.writing import is_vacant, working_in
from patchface.inference.runtime import Runtime
from patchface.model.loading import load
from patchface.model.photo_job import Paths, as_paths
from patchface.search.audit_page import SHOWN, write_pages
from patchface.search.findings import Case, Faces, Finding, Kind
from patchface.search.matching import Matcher
from patchface.search.review import Doubt
from patchface.search.reviewed_set import ReviewedSet

log = logging.getLogger(__name__)

_FINDINGS, _CLEAN = "findings.csv", "clean.csv"
_HEADER = "kind", "photo", "person", "other", "score"
_WEAK = (
    "{} rejects a quarter of genuine pairs or more at 0.1% false accepts, so it will doubt many "
    "sound photos. Audit with a better model, such as sface."
)


@dataclass(frozen=True)
class Audit:
    findings: list[Finding]
    photos: int
    clean: list[ListedPhoto]
    """The photos that no finding doubts."""

    def save(self, out: StrPath) -> None:
        folder = Path(out)

        def cells(finding: Finding) -> list[object]:
            other, score = finding.other, "" if finding.score is None else round(finding.score, 4)
            if finding.kind == "duplicate-photo":
                other = as_listed(Path(other), folder)
            return [finding.kind, as_listed(finding.photo, folder), finding.person, other, score]

        write_csv(folder / _FINDINGS, _HEADER, map(cells, self.findings))
        boxes = BOX_COLUMNS if any(entry.box for entry in self.clean) else ()
        others = _other_columns(self.clean)
        rows = (
            [as_listed(x.path, folder), x.person, *(x.box or [""] * len(boxes))]
            + [x.cells.get(heading, "") for heading in others]
            for x in self.clean
        )
        write_csv(folder / _CLEAN, ["photo", "person", *boxes, *others], rows)

    def __str__(self) -> str:
        counts = Counter(finding.kind for finding in self.findings)
        kinds = ", ".join(f"{counts[kind]:,} {kind}" for kind in get_args(Kind) if counts[kind])
        return f"{kinds or 'no findings'}; {len(self.clean):,} of {self.photos:,} photos are clean"


def audit(
    model: StrPath,
    people: StrPath,
    *,
    against: Paths = (),
    images: StrPath | None = None,
    out: StrPath | None = None,
    runtime: Runtime | None = None,
    **face_options: Unpack[FaceOptions],
) -> Audit:
    """Check a folder per person, a list or an aligned set, and look for its people in the test
    sets `against`. The folder `out` gets findings.csv, clean.csv and report.html.

    `landmarks`, `aligned` and `images`, where a list's photos are, describe `people` alone.
    """
    loaded = load(model, face="main", runtime=runtime, **face_options)
    matcher, sources = Matcher(loaded), [Path(people), *as_paths(against)]
    if out is not None:
        _check_destination(Path(out), sources)
    notes = [*loaded.notes, *loaded.caveats]
    if matcher.tail.genuine[25] < matcher.tail.threshold(1e-3):
        notes.append(_WEAK.format(loaded.label))
        log.warning("%s", notes[-1])
    listings = [list_faces(sources[0], images), *map(list_faces, sources[1:])]
    own = ReviewedSet(sources[0], *listings[0], loaded, matcher)
    cases = [*(_case(doubt, own, own) for doubt in own.doubts()), *_unusable(own)]
    plain = replace(loaded, finder=replace(loaded.finder, landmarks=None, aligned=False))
    for source, listing in zip(sources[1:], listings[1:], strict=True):
        test = ReviewedSet(source, *listing, plain, matcher)
        cases += [_case(doubt, own, test) for doubt in own.review.overlap(test.review)]

    cases.sort(key=lambda case: get_args(Kind).index(case.finding.kind))
    doubted = {entry for case in cases for entry in case.doubted.listed}
    clean = [entry for entry in own.listed if entry not in doubted]
    result = Audit([case.finding for case in cases], len(own.listed), clean)
    if out is not None:
        with working_in(Path(out)):
            result.save(out)
            write_pages(Path(out), cases, _summary(result, own, sources[1:]), notes, loaded)
    return result


def _other_columns(listed: Sequence[ListedPhoto]) -> list[str]:
    """The headings of a list's own, such as its groups, which the clean list keeps."""
    headings = dict.fromkeys(
        heading
        for x in listed
        for heading, cell in x.cells.items()
        if cell and cell != x.person and not has_photo_suffix(cell)
    )
    return [x for x in headings if x not in ("", "photo", "person", *BOX_COLUMNS)]


def _case(doubt: Doubt, own: ReviewedSet, others: ReviewedSet) -> Case:
    doubted, like = own.faces(doubt.faces), others.faces(doubt.like, SHOWN)
    other = like.listed[0].person if like.listed else ""
    if doubt.kind == "duplicate-photo":
        other = str(like.listed[0].path)
    first = doubted.listed[0]
    finding = Finding(doubt.kind, first.path, first.person, other, doubt.score)
    return Case(finding, doubted, like, own.faces(doubt.unlike, SHOWN))


def _unusable(own: ReviewedSet) -> Iterator[Case]:
    for entry, photo in zip(own.listed, own.photos, strict=True):
        if photo.failure:
            finding = Finding("unusable", entry.path, entry.person, photo.failure, None)
            yield Case(finding, Faces([entry], [photo]))


def _summary(result: Audit, own: ReviewedSet, tests: Sequence[Path]) -> dict[str, object]:
    return {
        "source": own.source,
        "tests": tests,
        "photos": result.photos,
        "people": len({entry.person for entry in own.listed}),
        "clean_photos": len(result.clean),
        "clean_people": len({entry.person for entry in result.clean}),
        "passed_over": list(summarised(own.skipped)),
    }


def _check_destination(out: Path, sources: Sequence[Path]) -> None:
    """An audit may replace an earlier audit, and nothing else."""
    for source in sources:
        if (
            out.resolve().is_relative_to(source.resolve())
            or source.resolve() == out.resolve() / _CLEAN
        ):
            raise InputError(f"That would change {source}. Name an {argument('out')} outside it.")
    start = (out / _FINDINGS).read_bytes()[:8] if (out / _FINDINGS).is_file() else b""
    if not (is_vacant(out) or b"kind" in start):
        raise InputError(f"{out} holds other files. Name an empty {argument('out')}.")
