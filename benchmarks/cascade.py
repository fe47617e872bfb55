"""The paper-size cascade through `verify` on one core, at the paper's shares."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import patchface
from benchmarks.inference import untrained_model
from benchmarks.training import drawn_set
from patchface.cascade import Cascade, save_cascade
from patchface.eval.cascade import Gate
from patchface.eval.fitting import Method
from patchface.faces.aligned_set import read_set
from patchface.faces.images import read_image
from patchface.faces.locating import Finding
from patchface.faces.patches import CANDIDATES
from patchface.runtime import Runtime
from patchface.workflows.calibrate import fit

_PAIRS = 400
_SHARES = (0.75, 0.93)
"""Of the pairs that reach stages 1 and 2."""


def table(_: list[str], scratch: Path) -> Iterator[list[str]]:
    faces = read_set(drawn_set(scratch, 2 * _PAIRS, "cascade-125x160"))
    photos = [faces.root / face.file for face in faces.faces()]
    first, whole = (
        untrained_model(name, scratch / name) for name in ("mfm-facenet", "res-facenet")
    )
    patches = [
        replace(whole, preprocessing=replace(whole.preprocessing, patch=x)) for x in CANDIDATES[1:8]
    ]
    cascade = Cascade(scratch / "cascade", ((first,), (whole,), tuple(patches)))
    people = [face.person for face in faces.faces()]
    cascade = fit(cascade, photos, people, Method("large-margin"), Finding(), Runtime())
    images = list(map(read_image, photos))
    pairs = list(zip(images[::2], images[1::2], strict=True))
    _set_shares(cascade, pairs)

    yield ["engine", "ms a face", "against Caffe", "pairs settled by each stage"]
    runtimes = {"Caffe": Runtime("caffe"), "default": Runtime(), "fp32": Runtime(precision="fp32")}
    times = {}
    for name, runtime in runtimes.items():
        with patchface.load(
            cascade.folder, aligned=True, runtime=replace(runtime, threads=1)
        ) as verifier:
            verifier.embed(images[:2])  # loads every net
            began = time.perf_counter()
            stages = [verifier.verify(a, b).stage for a, b in pairs]
            times[name] = 1000 * (time.perf_counter() - began) / (2 * _PAIRS)
        shares = ", ".join(f"{share:.1%}" for share in np.bincount(stages)[1:] / _PAIRS)
        yield [name, f"{times[name]:.1f}", f"{times['Caffe'] / times[name]:.1f}×", shares]


def _set_shares(cascade: Cascade, pairs: list[tuple[np.ndarray, np.ndarray]]) -> None:
    """Untrained nets earn no shares, so each stage accepts its highest scores up to the paper's."""
    judges = list(cascade.judges)
    for stage, share in enumerate(_SHARES):
        judges[stage] = replace(judges[stage], gate=Gate(0, 0, 0))
        save_cascade(replace(cascade, judges=tuple(judges)), cascade.folder)
        with patchface.load(cascade.folder, aligned=True) as verifier:
            scores = [x.score for x in verifier.verify_pairs(pairs) if x.stage == stage + 1]
        accept = float(np.quantile(scores, 1 - share))
        judges[stage] = replace(judges[stage], gate=Gate(accept, -1e9, accept))
    save_cascade(replace(cascade, judges=tuple(judges)), cascade.folder)
