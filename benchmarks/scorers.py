"""Ten EM steps of Joint Bayesian, beside SpeechBrain's PLDA, which is the same model."""

import runpy
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from patchface.eval.joint_bayesian import fit_joint_bayesian

_IMAGES, _PEOPLE, _DIMENSIONS, _STEPS = 100_000, 10_000, 512, 10


def table(_: list[str], __: Path) -> Iterator[list[str]]:
    random = np.random.default_rng(0)
    # Everybody has two images or more, and no two need have as many.
    people = np.sort(
        np.r_[np.tile(np.arange(_PEOPLE), 2), random.integers(_PEOPLE, size=_IMAGES - 2 * _PEOPLE)]
    )
    centres, noise = (
        random.standard_normal((n, _DIMENSIONS), np.float32) for n in (_PEOPLE, _IMAGES)
    )
    features = centres[people] + noise
    ours = _seconds(lambda: fit_joint_bayesian(features, people, _STEPS))
    yield [f"{_IMAGES:,} × {_DIMENSIONS}, {_PEOPLE:,} people", "seconds"]
    yield ["patchface", f"{ours:.2f}"]
    if not ((package := find_spec("speechbrain")) and package.origin):
        yield ["SpeechBrain", "not measured: `.venv/bin/pip install --no-deps speechbrain`"]
        return
    # This one module needs only numpy and scipy, where the package needs its audio libraries.
    plda = runpy.run_path(str(Path(package.origin).parent / "processing/PLDA_LDA.py"))
    blank, names = np.full(_IMAGES, None), people.astype(str).astype(object)
    segments = np.arange(_IMAGES).astype(str).astype(object)
    statistics = plda["StatObject_SB"](
        names, segments, blank, blank, np.ones((_IMAGES, 1)), features
    )
    theirs = _seconds(lambda: plda["PLDA"](rank_f=_DIMENSIONS, nb_iter=_STEPS).plda(statistics))
    yield ["SpeechBrain", f"{theirs:.0f} ({theirs / ours:.0f} times as long)"]


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
