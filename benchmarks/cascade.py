"""The paper-size cascade through `verify` on one core, at the paper's shares."""

import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

import patchface
from benchmarks.bench import Bench, brief
from benchmarks.pages import Table
from patchface.calibration import guarding
from patchface.calibration.calibrate import fit
from patchface.eval.scoring import calibration
from patchface.eval.scoring.cascade import Thresholds
from patchface.eval.scoring.fitting import ScorerSettings
from patchface.faces.labelled import LabelledPhotos
from patchface.faces.patches import CANDIDATES, Patch
from patchface.faces.reader import FaceFinder
from patchface.inference.network import Network, Stages
from patchface.inference.runtime import Runtime
from patchface.model.folder import save_model
from patchface.model.model import Model

_PAIRS, _FITTED = 400, 400
_ALIGNED = FaceFinder(aligned=True)
_SHARES = (0.75, 0.93)
"""Of the pairs that reach stages 1 and 2."""


def tables(bench: Bench) -> list[Table]:
    first, whole = bench.network("mfm-facenet"), bench.network("res-facenet")
    patches = tuple(_on_patch(whole, patch) for patch in CANDIDATES[1:8])
    cascade = calibrated(bench.scratch / "cascade", ((first,), (whole,), patches), bench)
    images = [x.crop(first.preprocessing.template).image for x in bench.lfw.photos[-2 * _PAIRS :]]
    pairs = list(zip(images[::2], images[1::2], strict=True))

    rows = [["Engine", "ms a face", "Against Caffe", "Pairs settled by each stage"]]
    runtimes = {"Caffe": Runtime("caffe"), "default": Runtime(), "fp32": Runtime(precision="fp32")}
    times = {}
    for name, runtime in runtimes.items():
        _set_shares(cascade, pairs, runtimes["fp32"] if name == "Caffe" else runtime)
        with patchface.load(
            cascade.folder, aligned=True, runtime=replace(runtime, threads=1)
        ) as model:
            model.embed(images[:2])  # loads every net
            began = time.perf_counter()
            stages = [model.verify(a, b).stage for a, b in pairs]
            times[name] = 1000 * (time.perf_counter() - began) / (2 * _PAIRS)
        shares = ", ".join(f"{share:.1%}" for share in np.bincount(stages)[1:] / _PAIRS)
        rows.append([name, brief(times[name]), f"{times['Caffe'] / times[name]:.1f}×", shares])
    return [rows]


def calibrated(folder: Path, stages: Stages, bench: Bench) -> Model:
    """On some of LFW's photos, and saved."""
    people = np.array([path.parent.name for path in bench.lfw.paths[:_FITTED]])
    photos = LabelledPhotos(list(bench.lfw.photos[:_FITTED]), people)
    settings = ScorerSettings("large-margin" if stages[1:] else "cosine")
    with (
        mock.patch.object(calibration, "check_scores"),  # untrained nets tell nobody apart
        mock.patch.object(guarding, "_PEOPLE_EACH", 2),  # a guard of full size, fitted sooner
    ):
        model = fit(Model(folder, stages, Runtime()), photos, settings, keep_precision=True)
    save_model(model, folder)
    return patchface.load(folder)


def _on_patch(network: Network, patch: Patch | None) -> Network:
    moved = replace(network, preprocessing=replace(network.preprocessing, patch=patch))
    return replace(moved, calibrated_digest=moved.calibrated_digest and moved.digest)


def _set_shares(
    cascade: Model, pairs: list[tuple[np.ndarray, np.ndarray]], runtime: Runtime
) -> None:
    """Untrained nets earn no shares, so each stage accepts its highest scores up to the paper's."""
    scorers = list(cascade.scorers)
    for stage, share in enumerate(_SHARES):
        scorers[stage] = replace(scorers[stage], thresholds=Thresholds(0, 0, 0))
        with replace(cascade, scorers=tuple(scorers), runtime=runtime, finder=_ALIGNED) as model:
            scores = [x.score for x in model.verify_pairs(pairs) if x.stage == stage + 1]
        accept = float(np.quantile(scores, 1 - share))
        scorers[stage] = replace(scorers[stage], thresholds=Thresholds(accept, -1e9, accept))
    save_model(replace(cascade, scorers=tuple(scorers)), cascade.folder)
