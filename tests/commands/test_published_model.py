"""MobileFaceNet on LFW, against its published accuracy and against Caffe."""

import numpy as np
import pytest

import patchface
from patchface import Runtime
from patchface.engines.onnx.runtime import has
from patchface.eval.scoring.fitting import ScorerSettings
from patchface.evaluation.assessment import assess
from patchface.evaluation.benchmark import lfw_benchmark
from patchface.faces.reader import FaceFinder

from support import relative_error


@pytest.fixture(scope="module")
def lfw(shared, yunet):
    """Shared, so that its faces are detected once."""
    return lfw_benchmark(shared / "lfw", None, FaceFinder(detector=yunet))


def test_it_agrees_with_caffe(caffe, shared, yunet, mobilefacenet):
    photos = sorted(shared.glob("lfw/images/Aa*"))
    ours, theirs = (
        patchface.embed(mobilefacenet, photos, detector=yunet, runtime=Runtime(engine, "fp32"))
        for engine in ("openvino", "caffe")
    )
    assert relative_error(ours.features, theirs.features) < 1e-4
    assert np.ptp(theirs.features, axis=0).min() > 0


@pytest.mark.parametrize(
    ("scorer", "least"), [("pca-cosine", 0.994), ("joint-bayesian", 0.993), ("large-margin", 0.993)]
)
def test_it_reaches_its_published_accuracy(scorer, least, lfw, mobilefacenet):
    report = assess(patchface.load(mobilefacenet), lfw, ScorerSettings(scorer), mirror=False)
    assert (len(report.outcome.scores), report.method["default_crops"]) == (6000, 0)
    assert report.accuracy >= least


@pytest.mark.skipif(not has("int8"), reason="this CPU has no exact int8")
def test_int8_costs_it_at_most_a_tenth_of_a_point(lfw, yunet, mobilefacenet, tmp_path):
    """Ranges and the check come from the people of LFW's first fold."""
    photos = [lfw.paths[n] for n in lfw.pairs.faces(lfw.pairs.same & (lfw.pairs.fold == 1))]
    (tmp_path / "list").write_text("".join(f"{x},{x.parent.name}\n" for x in photos))
    options = {"detector": yunet, "mirror": False}
    model = patchface.calibrate(mobilefacenet, tmp_path / "list", tmp_path / "out", **options)
    report = assess(model, lfw)
    assert report.method["precision"] == "int8"
    assert report.accuracy >= 0.9935  # 99.45% is the reference in stock Caffe
