"""Made-up embeddings whose people are known, and models that are calibrated on such."""

from dataclasses import replace

import numpy as np

import patchface
from patchface.eval.scoring.calibration import calibrate_stages
from patchface.eval.scoring.fitting import ScorerSettings
from patchface.eval.scoring.guard_fitting import Grouped, fit_guard
from patchface.model.folder import save_model

SIZE = 64
REGIONS = np.random.default_rng(0).normal(size=(6, SIZE))


def good(seed, people=200, each=3, noise=0.55):
    random, groups = np.random.default_rng(seed), np.repeat(range(people), each)
    errors = noise * random.normal(size=(len(groups), SIZE))
    return Grouped(random.normal(size=(people, SIZE))[groups] + errors, groups)


def poor(seed, conditions=150, shares=(0.2, 0.9)):
    """The poorer a face, the less of the person is left, and the more of a region."""
    random, groups = np.random.default_rng(seed), np.repeat(range(conditions), 10)
    share = random.uniform(*shares, (conditions, 1))
    pulls = share * REGIONS[random.integers(6, size=conditions)]
    return Grouped(
        pulls[groups] + (1 - share[groups]) * random.normal(size=(len(groups), SIZE)), groups
    )


def calibrated_on_them(folder, nets, scorer="cosine"):
    """A model of these nets' folders, which stand in for whatever made the embeddings."""
    widths = [[SIZE]] if len(nets) == 1 else [[SIZE // 2], [SIZE // 2]]
    faces, spoilt, stages = good(1, 400, noise=0.75), poor(2, 60), []
    features = faces.features.astype(np.float32)
    found = calibrate_stages(ScorerSettings(scorer), features, widths, faces.groups)
    for stage in found.stages:
        fitting = (Grouped(x.features[:, : stage.width], x.groups) for x in (good(3, 120), spoilt))
        rest = stage.scorer.widths.tolist(), 1, stage.score, stage.thresholds.accept, 0.0025
        stages.append(replace(stage, guard=fit_guard(*fitting, *rest)))
    networks = tuple((patchface.load(x).networks[0].calibrated_at("fp32"),) for x in nets)
    model = patchface.Model(
        folder, networks, patchface.Runtime(), scorers=stages, without_first=found.without_first
    )
    save_model(model, folder)
    return folder
