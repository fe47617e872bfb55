"""Finding a net's preprocessing, by trying each candidate on a few labelled photos."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from patchface.eval.separation import Separation, contenders
from patchface.faces.alignment import Crop, Template
from patchface.faces.labelled import labelled_photos
from patchface.faces.reader import FaceFinder, Photo
from patchface.files.columns import aligned_columns
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.parallel import in_order
from patchface.inference.embedding import usable_crops
from patchface.inference.network import Network
from patchface.inference.preprocessing import Preprocessing
from patchface.inference.runtime import Net, Runtime
from patchface.model.candidates import is_usual
from patchface.nets.geometry import Shape
from patchface.progress import tracked

log = logging.getLogger(__name__)

_MIN_PEOPLE, _MAX_FACES = 8, 300
_MIN_EACH, _MAX_EACH = 4, 10
"""The photos to take of a person who has them, when there are many people and when few."""
_FIRST_ROUND = 10, 3
"""People, and photos of each: enough to drop what is far behind."""
_CHUNK = 10

_Results = dict[Preprocessing, Separation]


@dataclass(frozen=True)
class _Face:
    person: int
    crops: dict[Template, Crop]


def best_network(
    networks: Sequence[Network], data: Path, finder: FaceFinder, runtime: Runtime
) -> Network:
    """Log how one net does with each preprocessing, and give the clear winner or raise."""
    with ExitStack() as stack:
        nets = _open(networks, runtime, stack)
        ways = [x.preprocessing for x in networks if x.preprocessing.shape in nets]
        faces = _faces(data, finder, {x.template for x in ways}, runtime.cores)
        first = _tried(ways, nets, _first_round(faces), runtime.cores)
        widest = max(first.values(), key=lambda x: x.gap)
        left = [way for way in ways if not widest.dwarfs(first[way])]
        results = _tried(left, nets, faces, runtime.cores)
    best = [left[index] for index in contenders(list(results.values()))]
    if best and is_usual(best[0]):  # a rare one has to lead in order to count
        best = list(filter(is_usual, best))
    people = len({face.person for face in faces})
    log.info("On %d photos of %d people:\n%s", len(faces), people, _table(first, results, best))
    if not best:
        raise InputError(
            "There is no winner: with no preprocessing that was tried does the net tell these "
            f"people apart. Check its weights and {argument('feature')}, and that each person's "
            "photos show that person."
        )
    if best[1:]:
        raise InputError(
            f"There is no clear winner among: {'; '.join(map(str, best))}. Give more people and "
            f"more photos of each, or state what you know with {_differences(best)}."
        )
    return next(x for x in networks if x.preprocessing == best[0])


def _open(networks: Sequence[Network], runtime: Runtime, stack: ExitStack) -> dict[Shape, Net]:
    """A net that leaves its size open may still work at only one."""
    nets, refusals = {}, []
    for shape, network in {x.preprocessing.shape: x for x in networks}.items():
        try:
            nets[shape] = stack.enter_context(runtime.open(network, runtime.cores))
        except InputError as error:
            refusals.append(error)
    if not nets:
        raise refusals[0]
    return nets


def _photos_by_person(data: Path, finder: FaceFinder) -> list[list[Photo]]:
    """A fixed sample, of those people who have a genuine pair."""
    faces = labelled_photos(data, finder)
    groups = defaultdict(list)
    for index in np.random.default_rng(0).permutation(len(faces.photos)):
        groups[faces.people[index]].append(faces.photos[index])
    paired = [x for x in groups.values() if len(x) > 1][: _MAX_FACES // _MIN_EACH]
    return [x[: min(_MAX_FACES // len(paired), _MAX_EACH)] for x in paired]


def _faces(data: Path, finder: FaceFinder, templates: set[Template], cores: int) -> list[_Face]:
    groups = enumerate(_photos_by_person(data, finder))
    # A photo and its copy would pass for a genuine pair.
    labelled = list({x.face_digest: (person, x) for person, own in groups for x in own}.values())
    for _, photo in labelled:
        if photo.is_aligned and len(templates) > 1:
            raise InputError(
                "Faces that are aligned already cannot show which template the net needs. Give "
                f"the original photos, or {argument('template')}."
            )
        photo.optional = True
    work = in_order(lambda x: usable_crops(x[1], templates, keep=False), labelled, cores)
    with closing(tracked("Aligning", work, len(labelled))) as cropped:
        faces = [_Face(x[0], crops) for x, crops in zip(labelled, cropped, strict=True) if crops]
    counts = Counter(face.person for face in faces)
    if (people := sum(count > 1 for count in counts.values())) < _MIN_PEOPLE:
        raise InputError(
            f"{data} has {people} people with two or more usable photos. Finding the preprocessing "
            f"takes at least {_MIN_PEOPLE}, and 20 with five photos each are better."
        )
    return [face for face in faces if counts[face.person] > 1]


def _first_round(faces: list[_Face]) -> list[_Face]:
    people, each = _FIRST_ROUND
    chosen = Counter(face.person for face in faces).most_common(people)
    return [x for n, _ in chosen for x in islice((y for y in faces if y.person == n), each)]


def _tried(
    ways: list[Preprocessing], nets: dict[Shape, Net], faces: list[_Face], cores: int
) -> _Results:
    def embedded(job: tuple[Preprocessing, int]) -> np.ndarray:
        way, start = job
        return nets[way.shape](way([x.crops[way.template] for x in faces[start : start + _CHUNK]]))

    starts, people = range(0, len(faces), _CHUNK), np.array([face.person for face in faces])
    jobs = [(way, start) for way in ways for start in starts]
    with closing(tracked("Trying", in_order(embedded, jobs, cores), len(jobs))) as rows:
        return {x: Separation.of(np.vstack([*islice(rows, len(starts))]), people) for x in ways}


def _table(first: _Results, results: _Results, best: list[Preprocessing]) -> str:
    rows = [["Template", "Channels", "Mean", "Scale", "Equal error rate", "Gap", "Behind by", ""]]
    ranked = sorted(first | results, key=lambda x: (x not in results, -(first | results)[x].gap))
    for way in ranked:
        result, behind = results.get(way, first[way]), ""
        if way not in results:
            remark = "dropped after a first round"
        elif way in best:
            remark = "too close to tell" if best[1:] else "the winner"
        else:
            remark = "as good" if best and results[best[0]].is_like(result) else ""
        if way in results and way != ranked[0]:
            behind = "{:.3f} ± {:.3f}".format(*results[ranked[0]].lead_over(result))
        figures = f"{result.equal_error_rate:.1%}", f"{result.gap:.3f}", behind, remark
        rows.append([way.template.name, way.channels, way.mean_text, way.scale_text, *figures])
    return "\n".join(aligned_columns(rows, "<<<<>>><"))


def _differences(ways: list[Preprocessing]) -> str:
    fields = ("template", "channels", "mean", "scale")
    return ", ".join(argument(x) for x in fields if len({getattr(way, x) for way in ways}) > 1)
