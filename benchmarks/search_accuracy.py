"""`make search-accuracy`: `identify`, `cluster` and `audit` on all of LFW, with their defaults."""

import logging
import math
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer

import patchface
from benchmarks.pages import Table, markdown, with_section
from patchface import Model
from patchface.eval.datasets.blufr import Blufr, read_blufr
from patchface.eval.datasets.lfw import find_photos
from patchface.eval.identification import Split
from patchface.evaluation.benchmark import lfw_folder
from patchface.faces.images import read_image
from patchface.files.tables import write_csv
from patchface.files.text import read_text
from patchface.files.writing import write_file
from patchface.model.photo_job import PhotoJob
from patchface.search.findings import Finding
from patchface.search.gallery import STRANGERS
from patchface.search.grouping import default_threshold, group_faces
from patchface.search.matching import Matcher
from patchface.search.sightings import sight

DOCS = Path(__file__).parent.parent / "docs"

_CENTRE = 125, 125
_SWAPPED, _SPLIT, _LEAST_TO_SPLIT, _DRAWS = 0.02, 10, 6, 5
_COPIES = 100
_COPYING: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "With no other change": lambda x: x,
    "At half the size": lambda x: cv2.resize(x, (125, 125), interpolation=cv2.INTER_AREA),
    "Cropped and mirrored": lambda x: x[35:215, 205:50:-1],
    "In grey, and lightened": lambda x: cv2.convertScaleAbs(x.mean(axis=2), alpha=0.8, beta=50),
}


class Faces:
    """Every face in LFW's photos. A photo's label is that of the face nearest its centre."""

    def __init__(self, model: Model, paths: list[Path]) -> None:
        self.model, self.paths = model, paths
        self.people = np.array([path.parent.name for path in paths])
        seen = sight(model, PhotoJob(paths, out=None, draw=None))
        self.features, rows = seen.features, seen.by_photo(range(len(seen.features)))
        self.central = np.full(len(paths), -1)
        """Each photo's row of the features, or −1."""
        for index, path in enumerate(map(str, paths)):
            if distances := [math.dist(face.centre, _CENTRE) for face in seen.faces[path]]:
                self.central[index] = rows[path][np.argmin(distances)]


def main(
    model: Annotated[str, typer.Argument(help="Calibrated on other people than LFW's.")],
    config: Annotated[Path, typer.Option(help="BLUFR's blufr_lfw_config.mat.")],
    lfw: Annotated[Path | None, typer.Option(help="Its photos. By default, downloaded.")] = None,
    write: Annotated[bool, typer.Option(help="Put the tables into the manual.")] = False,
) -> None:
    """Measure identification, clustering and the audit."""
    logging.getLogger("patchface").setLevel(logging.ERROR)
    protocol = read_blufr(config)
    faces = Faces(patchface.load(model), find_photos(lfw_folder(lfw), protocol.names))
    sections: dict[tuple[str, str], Callable[[Path], Table]] = {
        ("search.md", "identify"): partial(_identification, faces, protocol),
        ("search.md", "cluster"): lambda _: _clustering(faces),
        ("audit.md", "planted"): partial(_audits, faces),
        ("audit.md", "copies"): partial(_copies, faces),
    }
    for (page, name), measure in sections.items():
        with tempfile.TemporaryDirectory() as scratch:
            print(text := markdown(measure(Path(scratch))), end="\n\n", flush=True)
        if write:
            write_file(DOCS / page, with_section(read_text(DOCS / page), name, text))


def _identification(faces: Faces, protocol: Blufr, scratch: Path) -> Table:
    """Each trial's gallery whole, and cut into ten parts of each smaller size."""
    splits = [trial.split for trial in protocol.trials]
    wanted = np.unique([split.gallery for split in splits])
    subjects = np.full((len(faces.paths), faces.features.shape[1]), np.nan, np.float32)
    subjects[wanted] = faces.model.embed([faces.paths[n] for n in wanted], missing="nan")

    def search(path: Path, enrolled: np.ndarray, split: Split) -> list[float]:
        usable = enrolled[np.isfinite(subjects[enrolled, 0])]
        gallery = patchface.Gallery(path, faces.model, STRANGERS)
        added = gallery.add(faces.people[usable].tolist(), subjects[usable]).sum()
        truth, rows = faces.people[split.probes], faces.central[split.probes]
        names = np.array([x.person or "" for x in gallery.search(faces.features[rows])])
        names[rows < 0] = ""
        members = np.isin(truth, faces.people[enrolled])
        strangers = ~np.isin(truth, faces.people[split.gallery])
        named, right = names != "", names == truth
        counts = strangers, strangers & named, members, right, members & named & ~right
        return [*(int(x.sum()) for x in counts), len(enrolled) - added, gallery.threshold]

    titles = ["Strangers named", "In the worst trial", "Members named rightly", "Wrongly"]
    rows = [["People enrolled", *titles, "Photos not enrolled", "Threshold"]]
    for size in (10, 100, 1000):
        trials = np.array(
            [
                [
                    search(scratch / f"{size}-{number}-{part}.db", enrolled, split)
                    for part, enrolled in enumerate(split.gallery.reshape(-1, size)[:10])
                ]
                for number, split in enumerate(splits)
            ]
        ).mean(axis=1)
        strangers, named, members, right, wrong, refused, threshold = trials.T
        shares = [named.sum() / strangers.sum(), (named / strangers).max()]
        shares += [right.sum() / members.sum(), wrong.sum() / members.sum(), refused.mean() / size]
        rows.append([f"{size:,}", *(f"{x:.2%}" for x in shares), f"{threshold.mean():.3f}"])
    return rows


def _clustering(faces: Faces) -> Table:
    matcher, features = Matcher(faces.model), faces.features
    usual = default_threshold(matcher, len(features))
    rows = [["Threshold", "BCubed precision", "Recall", "F", "Groups"]]
    for change in (-0.05, 0, 0.05):
        found = group_faces(matcher, features, usual + change, faces.model.runtime.cores)
        groups = np.where(faces.central < 0, -np.arange(len(faces.paths)), found[faces.central])
        precision, recall = _bcubed(groups.tolist(), faces.people.tolist())
        figures = precision, recall, 2 * precision * recall / (precision + recall)
        title = f"{usual + change:.3f}{'' if change else ', the default'}"
        rows.append([title, *(f"{x:.4f}" for x in figures), f"{len(set(groups)):,}"])
    return rows


def _bcubed(groups: list[int], people: list[str]) -> tuple[float, float]:
    both = Counter(zip(groups, people, strict=True))
    in_group, of_person = Counter(groups), Counter(people)
    precision = sum(n * n / in_group[group] for (group, _), n in both.items())
    recall = sum(n * n / of_person[person] for (_, person), n in both.items())
    return precision / len(groups), recall / len(groups)


def _audits(faces: Faces, scratch: Path) -> Table:
    titles = ["Swapped labels found", "Split people found", "Findings before any were planted"]
    rows = [["LFW's people", "Photos", *titles, "Planted, of the further findings", "Of all"]]
    photos_of = Counter(faces.people.tolist())
    for least in (5, 2, 1):
        photos = [x.absolute() for x in faces.paths if photos_of[x.parent.name] >= least]
        own = _findings(faces.model, {x: x.parent.name for x in photos}, scratch)
        counts = [_planted(faces.model, photos, own, scratch, seed) for seed in range(_DRAWS)]
        swapped, swaps, splits, further, findings = np.mean(counts, axis=0)
        found = (f"{x:.1%}" for x in (swaps / swapped, splits / _SPLIT))
        real = (f"{(swaps + splits) / x:.1%}" for x in (further, findings))
        title = f"With {least} photos or more" if least > 1 else "All"
        rows.append([title, f"{len(photos):,}", *found, str(len(own)), *real])
    return rows


def _planted(
    model: Model, photos: list[Path], own: list[Finding], scratch: Path, seed: int
) -> list[int]:
    """Half the photos of some people get a new name, and then some photos another's label."""
    random, truth = np.random.default_rng(seed), np.array([x.parent.name for x in photos], object)
    people, sizes = np.unique(truth, return_counts=True)
    labels = truth.copy()
    split = random.choice(people[sizes >= _LEAST_TO_SPLIT], _SPLIT, replace=False)
    for person in split:
        labels[np.flatnonzero(truth == person)[::2]] = f"{person} again"
    swaps = random.choice(len(photos), round(_SWAPPED * len(photos)), replace=False)
    for index in swaps:
        labels[index] = random.choice(people[people != truth[index]])

    findings = _findings(model, dict(zip(photos, labels, strict=True)), scratch)
    swapped, halves = {photos[n] for n in swaps}, [{x, f"{x} again"} for x in split]
    wrong = [x for x in findings if x.kind == "wrong-label" and x.photo in swapped]
    twice = [x for x in findings if x.kind == "duplicate-person" and {x.person, x.other} in halves]
    known = {(x.kind, x.photo) for x in own} - {(x.kind, x.photo) for x in wrong + twice}
    further = sum((x.kind, x.photo) not in known for x in findings)
    return [len(swapped), len(wrong), len(twice), further, len(findings)]


def _findings(model: Model, people: dict[Path, str], scratch: Path) -> list[Finding]:
    write_csv(listed := scratch / "people.csv", ["photo", "person"], people.items())
    return patchface.audit(model, listed).findings


def _copies(faces: Faces, scratch: Path) -> Table:
    photos = [path.absolute() for path in faces.paths]
    people, made = {x: x.parent.name for x in photos}, {}
    chosen = np.random.default_rng(0).choice(len(photos), (len(_COPYING), _COPIES), replace=False)
    for (title, change), indices in zip(_COPYING.items(), chosen, strict=True):
        made[title] = {scratch / f"{n}.jpg": n for n in indices}
        for copy, index in made[title].items():
            cv2.imwrite(copy, change(read_image(photos[index])), [cv2.IMWRITE_JPEG_QUALITY, 60])
            people[copy] = people[photos[index]]
    findings = _findings(faces.model, people, scratch)
    found = {y for x in findings if x.kind == "duplicate-photo" for y in (x.photo, Path(x.other))}
    counts = ([title, str(len(found & copies.keys()))] for title, copies in made.items())
    return [["A JPEG of quality 60", f"Found, of {_COPIES}"], *counts]


typer.run(main)
