"""`make poor-photos`: how often strangers are the same, in poor versions of LFW's photos."""

import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer

import patchface
from benchmarks import spoiling
from benchmarks.bench import side_by_side
from benchmarks.pages import Table, markdown, with_section
from patchface import Face, Model
from patchface.eval.pairs import Pairs
from patchface.eval.scoring.cascade import decide_pairs
from patchface.evaluation.benchmark import lfw_benchmark
from patchface.faces.datasets.folders import gather_photos
from patchface.faces.detection import benchmark_face, detect_faces, find_face
from patchface.faces.images import ImageError, read_image
from patchface.faces.reader import FaceFinder
from patchface.files.parallel import in_order, thread_count
from patchface.files.text import read_text
from patchface.files.writing import write_file

PAGE = Path(__file__).parent.parent / "docs/poor-photos.md"

_FINDER = FaceFinder()


class Subjects:
    """Two photos each of some of LFW's people, with their true faces."""

    def __init__(self, lfw: Path | None, count: int) -> None:
        photos: dict[str, list[Path]] = {}
        for path in sorted(lfw_benchmark(lfw, None, _FINDER).paths):
            photos.setdefault(path.parent.name, []).append(path)
        # The guard was designed on the other two thirds.
        keys = {zlib.crc32(name.encode()): name for name, own in photos.items() if own[1:]}
        self.paths = [photos[keys[key]][:2] for key in sorted(keys) if key % 3 == 2][:count]
        self.first, self.second = (
            [_found(read_image(paths[n]), is_raw=True) for paths in self.paths] for n in (0, 1)
        )


def main(
    models: Annotated[list[str], typer.Argument(help="Calibrated on other people than LFW's.")],
    lfw: Annotated[Path | None, typer.Option(help="Its photos. By default, downloaded.")] = None,
    no_faces: Annotated[Path | None, typer.Option(help="A folder of photos of things.")] = None,
    people: int = 150,
    write: Annotated[bool, typer.Option(help="Put the tables into the manual.")] = False,
) -> None:
    """Measure verdicts and detection on poor, rolled and tiny faces."""
    cv2.setNumThreads(1)
    loaded, subjects = list(map(patchface.load, models)), Subjects(lfw, people)
    sections: dict[str, Callable[[], Table]] = {
        "strangers": partial(_strangers, loaded, subjects, no_faces),
        "genuine": partial(_genuine, loaded, subjects),
        "lfw": partial(_on_lfw, loaded, subjects, lfw),
        "detection": partial(_detection, loaded, subjects),
    }
    for name, measure in sections.items():
        print(text := markdown(measure()), end="\n\n", flush=True)
        if write:
            write_file(PAGE, with_section(read_text(PAGE), name, text))


def _found(image: np.ndarray, *, is_raw: bool = False) -> Face | None:
    """With `is_raw`, the detector's first answer, unconfirmed."""
    with suppress(ImageError):
        yunet = _FINDER.yunet
        face = benchmark_face(image, yunet) if is_raw else find_face(image, yunet, "central")
        return replace(face, image=image)
    return None


def _spoilt(faces: Sequence[Face | None], spoiler: spoiling.Spoiler) -> list[np.ndarray]:
    return [
        spoiling.spoilt(face.image, face, spoiler, seed)
        for seed, face in enumerate(faces)
        if face and face.image is not None
    ]


def _faces(images: Sequence[np.ndarray], *, is_raw: bool = False) -> list[Face | None]:
    return list(in_order(partial(_found, is_raw=is_raw), images, thread_count()))


def _embedded(model: Model, faces: Sequence[Face | None]) -> np.ndarray:
    rows = np.full((len(faces), model.scorers[-1].width), np.nan, np.float32)
    rows[[face is not None for face in faces]] = model.embed(list(filter(None, faces)))
    return rows


def _accepted(model: Model, rows: np.ndarray, sides: np.ndarray, *, is_raw: bool = False) -> float:
    """The share of pairs that are "same". With `is_raw`, by the threshold alone."""
    first, second = sides[:, np.isfinite(rows[sides, 0]).all(axis=0)]
    decisions = decide_pairs(model.scorers, np.nan_to_num(rows), Pairs(first, second, first, first))
    return float((decisions.same | (is_raw & decisions.unsure)).sum() / sides.shape[1])


def _before_and_after(
    models: list[Model], images: list[np.ndarray], sides: np.ndarray
) -> list[str]:
    raw, confirmed = _faces(images, is_raw=True), _faces(images)
    cells = [f"{np.mean([face is not None for face in confirmed]):.0%}"]
    for model in models:
        before = _accepted(model, _embedded(model, raw), sides, is_raw=True)
        after = _accepted(model, _embedded(model, confirmed), sides)
        cells.append(f"{100 * before:.1f} → {100 * after:.{2 if after < 0.02 else 1}f}")
    return cells


def _strangers(models: list[Model], subjects: Subjects, no_faces: Path | None) -> Table:
    def row(title: str, images: list[np.ndarray]) -> list[str]:
        return [
            title,
            *_before_and_after(models, images, np.array(np.triu_indices(len(images), 1))),
        ]

    rows = [["Both photos", "Faces found", *(model.label for model in models)]]
    rows.append(row("As they are", _spoilt(subjects.first, lambda image, *_: image)))
    for kinds, mark in ((spoiling.FITTED_KINDS, ""), (spoiling.OTHER_KINDS, " †")):
        rows += [row(title + mark, _spoilt(subjects.first, x)) for title, x in kinds.items()]
    if no_faces:
        things = list(map(read_image, gather_photos([no_faces])[0]))
        rows.append(row(f"{len(things)} photos without a face", things))
    return rows


def _genuine(models: list[Model], subjects: Subjects) -> Table:
    rows = [["Both photos", "Faces found", *(model.label for model in models)]]
    kinds: dict[str, spoiling.Spoiler] = {"As they are": lambda image, *_: image}
    for title, spoiler in (kinds | spoiling.MILD_KINDS).items():
        images = _spoilt([*subjects.first, *subjects.second], spoiler)
        sides = np.arange(len(images)).reshape(2, -1)
        rows.append([title, *_before_and_after(models, images, sides)])
    return rows


def _on_lfw(models: list[Model], subjects: Subjects, lfw: Path | None) -> Table:
    titles = ["By the protocol", "At its threshold", "With the guard", "Pairs unsure"]
    rows = [["LFW, %", *titles, "Time with the guard"]]
    for model in models:
        report = patchface.evaluate_lfw(model, images=lfw)
        alone = report.outcomes.get("at its own threshold", report.outcome).accuracy
        shares = (
            report.accuracy,
            alone,
            report.operating_point.accuracy,
            (report.unsure or 0) / 6000,
        )
        rows.append([model.label, *(f"{100 * x:.2f}" for x in shares), _cost(model, subjects)])
    return rows


def _cost(model: Model, subjects: Subjects) -> str:
    """From two files to "same", which is the only verdict that the guard looks at."""
    pairs = [
        (a, b) for a, b in subjects.paths[:10] if model.verify_pairs([(a, b)], missing="none")[0]
    ]
    guarded = patchface.load(model)
    bare = patchface.load(model)
    bare.scorers = tuple(replace(stage, guard=None) for stage in bare.scorers)
    vars(bare)["prepare_verdicts"] = lambda: None

    def verify_all(which: Model) -> None:
        for pair in pairs:
            which.verify(*pair)

    times = side_by_side({"with": partial(verify_all, guarded), "bare": partial(verify_all, bare)})
    return f"{times['with'] / times['bare'] - 1:+.1%}"


def _detection(models: list[Model], subjects: Subjects) -> Table:
    """The share of faces that are found, and of those that are "same" as their own photo."""
    upright = [_embedded(model, subjects.first) for model in models]
    sides = np.arange(2 * len(subjects.first)).reshape(2, -1)

    def shares(faces: list[Face | None]) -> list[float]:
        rows = [
            np.vstack([own, _embedded(x, faces)]) for x, own in zip(models, upright, strict=True)
        ]
        matched = [_accepted(x, both, sides) for x, both in zip(models, rows, strict=True)]
        return [float(np.mean([face is not None for face in faces])), *matched]

    rolls = [
        shares(_faces(_spoilt(subjects.first, partial(spoiling.rolled, degrees))))
        for degrees in range(15, 360, 15)
    ]
    cases = {
        "Rolled by 15° to 345°, on average": np.mean(rolls, axis=0).tolist(),
        "At the worst of those rolls": np.min(rolls, axis=0).tolist(),
        "Cropped to 24×24 px": shares(_faces(_spoilt(subjects.first, spoiling.tiny_crop))),
        **{f"Of {n} px, all in 12 megapixels": shares(_in_a_crowd(subjects, n)) for n in (60, 30)},
    }
    rows = [["Faces, %", "Found", *(model.label for model in models)]]
    return rows + [[title, *(f"{100 * x:.1f}" for x in row)] for title, row in cases.items()]


def _in_a_crowd(subjects: Subjects, side: int) -> list[Face | None]:
    picture, centres = np.full((3000, 4000, 3), 110, np.uint8), []
    for n, small in enumerate(_spoilt(subjects.first, partial(spoiling.shrunk, side))):
        left, top = 40 + n % 16 * 245, 40 + n // 16 * 245
        picture[top : top + len(small), left : left + len(small)] = small
        centres.append(np.array([left, top]) + len(small) / 2)
    faces = [replace(face, image=picture) for face in detect_faces(picture, _FINDER.yunet)]
    distances = np.linalg.norm(np.array(centres)[:, None] - [x.centre for x in faces], axis=2)
    return [faces[row.argmin()] if row.min() < side / 2 else None for row in distances]


typer.run(main)
