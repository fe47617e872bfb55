"""PCA-cosine beside scikit-learn, and Joint Bayesian beside SpeechBrain's PLDA."""

import runpy
import time
from collections.abc import Iterator
from dataclasses import astuple
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA

from benchmarks.bench import Bench, brief, seconds
from benchmarks.pages import Table
from patchface.eval.pairs import Pairs, sample_pairs
from patchface.eval.protocol import cross_validate
from patchface.eval.scoring.fitting import ScorerSettings, scoring
from patchface.eval.scoring.joint_bayesian import fit_joint_bayesian
from patchface.eval.scoring.pca import KEPT_VARIANCE
from patchface.eval.scoring.scorers import dot, unit

_PCA_SHAPE = (7701, 3072)
_IMAGES, _PEOPLE, _DIMENSIONS, _STEPS = 100_000, 10_000, 512, 10


def tables(_: Bench) -> list[Table]:
    return [[*_pca_cosine()], [*_joint_bayesian()]]


def _pca_cosine() -> Iterator[list[str]]:
    """On LFW's number of faces, whose variance falls off as a trained net's does."""
    random, (count, size) = np.random.default_rng(0), _PCA_SHAPE
    people = np.arange(count) // 3
    spread = np.arange(1, size + 1, dtype=np.float32) ** -0.85
    signal, noise = (random.standard_normal((count, size), np.float32) for _ in range(2))
    rotation = np.linalg.qr(random.standard_normal((size, size), np.float32))[0]
    features, pairs = (signal[people] + noise / 2) * spread @ rotation, sample_pairs(people)
    fold_of = np.zeros(count, int)
    fold_of[pairs.first] = fold_of[pairs.second] = pairs.fold
    # Every face takes part, as in LFW: the rest stand in pairs with themselves.
    spare = np.flatnonzero(fold_of == 0)
    padding = spare, spare, np.ones(len(spare), bool), spare % 10 + 1
    pairs = Pairs(*map(np.concatenate, zip(astuple(pairs), padding, strict=True)))

    def theirs(training: np.ndarray) -> np.ndarray:
        pca = PCA(KEPT_VARIANCE, svd_solver="covariance_eigh").fit(features[pairs.faces(training)])
        return pairs.apply(dot, unit(pca.transform(features)))

    yield [f"Ten-fold PCA-cosine, {count:,} × {size:,}", "Seconds", "Accuracy"]
    times = []
    for name, fit in (
        ("patchface", scoring(ScorerSettings("pca-cosine"), features, [size], pairs)),
        ("scikit-learn", theirs),
    ):
        began = time.perf_counter()
        accuracy = cross_validate(fit, pairs.same, pairs.fold).accuracy
        times.append(time.perf_counter() - began)
        ratio = f" ({times[1] / times[0]:.1f} times as long)" if times[1:] else ""
        yield [name, brief(times[-1]) + ratio, f"{accuracy:.2%}"]


def _joint_bayesian() -> Iterator[list[str]]:
    random = np.random.default_rng(0)
    # Everybody has two images or more, and no two need have as many.
    people = np.sort(
        np.r_[np.tile(np.arange(_PEOPLE), 2), random.integers(_PEOPLE, size=_IMAGES - 2 * _PEOPLE)]
    )
    centres, noise = (
        random.standard_normal((n, _DIMENSIONS), np.float32) for n in (_PEOPLE, _IMAGES)
    )
    features = centres[people] + noise
    ours = seconds(lambda: fit_joint_bayesian(features, people, _STEPS))
    yield [f"Joint Bayesian, {_IMAGES:,} × {_DIMENSIONS}, {_PEOPLE:,} people", "Seconds"]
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
    theirs = seconds(lambda: plda["PLDA"](rank_f=_DIMENSIONS, nb_iter=_STEPS).plda(statistics))
    yield ["SpeechBrain", f"{theirs:.0f} ({theirs / ours:.0f} times as long)"]
