"""The paper-size cascade through `verify` on one core, at the paper's shares."""

import time
from dataclasses import replace

import numpy as np

import patchface
from benchmarks.bench import Bench, brief
from benchmarks.pages import Table
from patchface.cascade import Cascade, load_cascade, save_cascade
from patchface.eval.cascade import Gate
from patchface.eval.fitting import Method
from patchface.faces.patches import CANDIDATES, Patch
from patchface.model import Model
from patchface.runtime import Runtime
from patchface.workflows.calibrate import fit

_PAIRS, _FITTED = 400, 400
_SHARES = (0.75, 0.93)
"""Of the pairs that reach stages 1 and 2."""


def tables(bench: Bench) -> list[Table]:
    first, whole = bench.model("mfm-facenet"), bench.model("res-facenet")
    patches = tuple(_on_patch(whole, patch) for patch in CANDIDATES[1:8])
    cascade = with_judges(Cascade(bench.scratch / "cascade", ((first,), (whole,), patches)), bench)
    reader = cascade.reader(photos := bench.lfw.photos[-2 * _PAIRS :], bench.lfw.finding, 1)
    images = [reader(photo, first.preprocessing.template).image for photo in photos]
    pairs = list(zip(images[::2], images[1::2], strict=True))

    rows = [["Engine", "ms a face", "Against Caffe", "Pairs settled by each stage"]]
    runtimes = {"Caffe": Runtime("caffe"), "default": Runtime(), "fp32": Runtime(precision="fp32")}
    times = {}
    for name, runtime in runtimes.items():
        _set_shares(cascade, pairs, runtimes["fp32"] if name == "Caffe" else runtime)
        with patchface.load(
            cascade.folder, aligned=True, runtime=replace(runtime, threads=1)
        ) as verifier:
            verifier.embed(images[:2])  # loads every net
            began = time.perf_counter()
            stages = [verifier.verify(a, b).stage for a, b in pairs]
            times[name] = 1000 * (time.perf_counter() - began) / (2 * _PAIRS)
        shares = ", ".join(f"{share:.1%}" for share in np.bincount(stages)[1:] / _PAIRS)
        rows.append([name, brief(times[name]), f"{times['Caffe'] / times[name]:.1f}×", shares])
    return [rows]


def with_judges(cascade: Cascade, bench: Bench) -> Cascade:
    """Calibrated on some of LFW's photos, and saved."""
    photos, method = bench.lfw.photos[:_FITTED], "large-margin" if cascade.stages[1:] else "cosine"
    people = [photo.parent.name for photo in photos]
    fitted = fit(
        cascade, photos, people, Method(method), bench.lfw.finding, Runtime(), keep_precision=True
    )
    save_cascade(fitted, cascade.folder)
    return load_cascade(cascade.folder)


def _on_patch(model: Model, patch: Patch | None) -> Model:
    moved = replace(model, preprocessing=replace(model.preprocessing, patch=patch))
    return replace(moved, calibrated_digest=moved.calibrated_digest and moved.digest)


def _set_shares(
    cascade: Cascade, pairs: list[tuple[np.ndarray, np.ndarray]], runtime: Runtime
) -> None:
    """Untrained nets earn no shares, so each stage accepts its highest scores up to the paper's."""
    judges = list(cascade.judges)
    for stage, share in enumerate(_SHARES):
        judges[stage] = replace(judges[stage], gate=Gate(0, 0, 0))
        save_cascade(replace(cascade, judges=tuple(judges)), cascade.folder)
        with patchface.load(cascade.folder, aligned=True, runtime=runtime) as verifier:
            scores = [x.score for x in verifier.verify_pairs(pairs) if x.stage == stage + 1]
        accept = float(np.quantile(scores, 1 - share))
        judges[stage] = replace(judges[stage], gate=Gate(accept, -1e9, accept))
    save_cascade(replace(cascade, judges=tuple(judges)), cascade.folder)
