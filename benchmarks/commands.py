"""Every command on a small and a large input: as a new process, and as a call from Python."""

import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np

import patchface
from benchmarks.bench import Bench, brief, in_new_process, seconds
from benchmarks.cascade import calibrated
from benchmarks.pages import Table
from patchface.faces.images import read_image
from patchface.faces.yunet import detector_file
from patchface.files.tables import write_csv
from patchface.files.writing import write_file
from patchface.gen.architectures import ARCHITECTURES
from patchface.inference.network import ONNX

_SMALL, _LARGE = 700, 7000
_TUNING_STEPS = 20
_QUICK = 3
"""Seconds. A quicker case is run three times, and its median taken."""


@dataclass(frozen=True)
class Case:
    title: str
    arguments: list[object]
    call: Callable[[], object] | None = None
    cached: bool = False
    """It finds the embeddings that the case before it left."""


def tables(bench: Bench) -> list[Table]:
    rows = [["Command", "New process, s", "Peak memory, GB", "From Python, s"]]
    out, cache = bench.scratch / "out", bench.scratch / "cache"
    sface = shutil.copytree(patchface.load("sface"), bench.scratch / "sface")
    with patch.dict(os.environ, PATCHFACE_DETECTOR=str(detector_file())):
        for case in _cases(bench, Path(sface), out):

            def afresh(keeps_cache: bool = case.cached) -> None:
                for folder in [out] if keeps_cache else [out, cache]:
                    shutil.rmtree(folder, ignore_errors=True)

            with patch.dict(os.environ, PATCHFACE_CACHE=str(cache)):
                run = partial(in_new_process, "-m", "patchface", *case.arguments)
                taken, peak = _repeated(afresh, run)
                called = case.call and _repeated(afresh, partial(_timed, case.call))[0]
            rows.append([case.title, brief(taken), f"{peak:.2f}", brief(called) if called else ""])
            print(*rows[-1], sep=" | ", flush=True)  # the whole can take an hour
    return [rows]


def _timed(call: Callable[[], object]) -> tuple[float, float]:
    return seconds(call), 0


def _repeated(
    afresh: Callable[[], None], run: Callable[[], tuple[float, float]]
) -> tuple[float, float]:
    results: list[tuple[float, float]] = []
    while len(results) < (1 if results and results[0][0] > _QUICK else 3):
        afresh()
        results.append(run())
    return sorted(results)[len(results) // 2]


def _cases(bench: Bench, sface: Path, out: Path) -> Iterator[Case]:
    photos, lfw = bench.lfw.paths, bench.lfw.facts["images"]
    yield Case("`--help`", ["--help"])
    for name in ("mfm-facenet", "joint-res"):
        stages = ((bench.network(name),),)
        model = calibrated(bench.scratch / f"calibrated-{name}", stages, bench).folder
        yield from _on_a_model(name, model, photos, out)

    yield _verify("sface", sface, photos)
    phone = bench.scratch / "phone.jpg"
    rows = [np.hstack([read_image(x) for x in photos[n : n + 4]]) for n in (0, 4, 8)]
    cv2.imwrite(phone, cv2.resize(np.vstack(rows), (4000, 3000)))
    for title, given in (("12 megapixels", [phone]), (f"{_SMALL} photos", photos[:_SMALL])):
        detect = partial(patchface.detect, given, out=out / "x.csv")
        yield Case(f"`detect`, {title}", ["detect", *given, "--out", out / "x.csv"], detect)

    small = bench.scratch / "calibrated-mfm-facenet"
    for count in (_SMALL, _LARGE):
        listed, folder = bench.photo_list(count), bench.scratch / f"folder-{count}"
        folder.mkdir()
        for photo in photos[:count]:
            (folder / photo.name).symlink_to(photo.absolute())
        yield Case(
            f"`prepare`, {count:,} photos",
            ["prepare", listed, "--out", out],
            partial(patchface.prepare, listed, out),
        )
        yield Case(
            f"`embed`, {count:,} photos",
            ["embed", small, folder, "--no-mirror", "--face=main", "--out", out / "x.npz"],
            partial(patchface.embed, small, folder, mirror=False, face="main", out=out / "x.npz"),
        )
        yield Case(
            f"`calibrate`, sface, {count:,} photos",
            ["calibrate", sface, "--data", listed, "--out", out],
            partial(patchface.calibrate, sface, listed, out),
        )
        yield from _searches(sface, listed, folder, count, out)
        yield _finding_preprocessing(sface, listed, count, out)
    yield from _tunings(bench, small, out)

    command = [
        "eval",
        "lfw",
        small,
        "--images",
        lfw,
        "--no-mirror",
        "--scorer=pca-cosine",
        "--out",
        out,
    ]
    call = partial(
        patchface.evaluate_lfw, small, images=str(lfw), mirror=False, scorer="pca-cosine", out=out
    )
    yield Case("`eval lfw`, 256 dimensions", command, call)
    yield Case("The same, from cached embeddings", command, call, cached=True)
    yield from _on_lists(bench, small, out)


def _searches(model: Path, listed: Path, folder: Path, count: int, out: Path) -> Iterator[Case]:
    gallery, table = listed.with_suffix(".gallery"), out / "x.csv"
    yield Case(
        f"`gallery add`, sface, {count:,} photos",
        ["gallery", "add", out / "x", listed, "--model", model],
        partial(patchface.enrol, out / "x", listed, model=model),
    )
    (out / "x").rename(gallery)  # that case has run by now
    for words, function, given, written in (
        (["identify", gallery], partial(patchface.identify, gallery), folder, table),
        (["cluster", model], partial(patchface.cluster, model), folder, table),
        (["audit", model], partial(patchface.audit, model), listed, out),
        (["eval", "people", model], partial(patchface.evaluate_people, model), listed, out),
    ):
        yield Case(
            f"`{' '.join(map(str, words[:-1]))}`, sface, {count:,} photos",
            [*words, given, "--out", written],
            partial(function, given, out=written),
        )


def _finding_preprocessing(model: Path, listed: Path, count: int, out: Path) -> Case:
    return Case(
        f"`import --data`, sface, {count:,} photos",
        ["import", "--onnx", model / ONNX, "--data", listed, "--out", out],
        partial(patchface.import_model, out, onnx=model / ONNX, data=listed),
    )


def _tunings(bench: Bench, model: Path, out: Path) -> Iterator[Case]:
    """Few steps, since the table of training has their pace."""
    settings = patchface.Settings(iterations=_TUNING_STEPS)
    options = f"--iterations={_TUNING_STEPS}", "--engine=torch", "--out", out
    for count in (_SMALL, _LARGE):
        listed = bench.photo_list(count)
        yield Case(
            f"`finetune`, {_TUNING_STEPS} steps, {count:,} photos",
            ["finetune", model, "--data", listed, *options],
            partial(
                patchface.finetune, model, data=listed, out=out, settings=settings, engine="torch"
            ),
        )


def _verify(name: str, model: Path, photos: list[Path]) -> Case:
    def verify() -> None:
        with patchface.load(model, face="central") as loaded:
            loaded.verify(photos[0], photos[1])

    return Case(f"`verify`, {name}", ["verify", model, *photos[:2], "--face=central"], verify)


def _on_a_model(name: str, model: Path, photos: list[Path], out: Path) -> Iterator[Case]:
    files = {"net": model / "deploy.prototxt", "weights": model / "weights.caffemodel"}
    template = ARCHITECTURES[name].template
    described: dict[str, Any] = {
        **files,
        "template": template,
        "channels": "bgr",
        "mean": 127.5,
        "scale": 1 / 128,
    }
    options = [f"--{option}={value}" for option, value in described.items()]
    yield Case(f"`gen {name}`", ["gen", name, "--out", out], partial(patchface.generate, name, out))
    yield Case(f"`summary {name}`", ["summary", name], partial(patchface.summarise, name))
    yield Case(
        f"`import`, {name}",
        ["import", *options, "--out", out],
        partial(patchface.import_model, out, **described),
    )
    yield Case(
        f"`export`, {name}",
        ["export", model, "--out", out / "x.onnx"],
        partial(patchface.export, model, out / "x.onnx"),
    )
    yield _verify(name, model, photos)


def _on_lists(bench: Bench, model: Path, out: Path) -> Iterator[Case]:
    pairs, photos = bench.lfw.pairs, [photo.absolute() for photo in bench.lfw.paths]
    for step in (100, 10):
        rows = zip(pairs.first[::step], pairs.second[::step], pairs.same[::step], strict=True)
        listed, count = bench.scratch / "pairs.csv", len(pairs.same[::step])
        write_csv(listed, ["a", "b", "same"], ((photos[a], photos[b], x) for a, b, x in rows))
        yield Case(
            f"`eval pairs`, {count} pairs",
            ["eval", "pairs", model, listed, "--out", out],
            partial(patchface.evaluate_pairs, model, listed, out=out),
        )
    for count in (20, 200):
        root = _videos(bench.scratch / f"videos-{count}", photos, count)
        yield Case(
            f"`eval ytf`, {count} videos of 10 stills",
            ["eval", "ytf", model, "--frames", root, "--out", out],
            partial(patchface.evaluate_ytf, model, frames=root, out=out),
        )
    for count in (6000, 600_000):
        same, listed = np.arange(count) % 2, bench.scratch / "scores.csv"
        scores = np.random.default_rng(0).normal(same)
        write_csv(
            listed,
            ["fold", "score", "same"],
            zip(np.arange(count) * 10 // count, scores, same, strict=True),
        )
        yield Case(
            f"`eval scores`, {count:,} scores",
            ["eval", "scores", listed, "--out", out],
            partial(patchface.evaluate_scores, listed, out=out),
        )
        reports = [shutil.copytree(out, bench.scratch / f"report-{count}-{x}") for x in "ab"]
        yield Case(
            f"`eval compare`, twice {count:,} scores",
            ["eval", "compare", *reports, "--out", out],
            partial(patchface.compare_reports, reports, out=out),
        )


def _videos(root: Path, photos: list[Path], count: int) -> Path:
    for number, photo in enumerate(photos[: 10 * count]):
        (folder := root / f"video{number // 10}/0").mkdir(parents=True, exist_ok=True)
        (folder / f"0.{number}.jpg").symlink_to(photo)
    lines = (f"{n // 4 % 5}, {n}, video{n}/0, video{n ^ 1}/0, {n // 2 % 2}\n" for n in range(count))
    write_file(root / "splits.txt", "".join(lines))
    return root
