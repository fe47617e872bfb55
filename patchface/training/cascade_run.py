"""Training the cascade: MFM-FaceNet, a RES-FaceNet for each patch, and their selection."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from patchface.eval.pairs import sample_pairs
from patchface.eval.scoring.calibration import people_needed
from patchface.eval.scoring.fitting import ScorerSettings
from patchface.eval.scoring.scorers import centred_cosines
from patchface.eval.scoring.selection import select_patches
from patchface.evaluation.benchmark import Benchmark, held_out_benchmark
from patchface.faces.datasets.aligned_set import MIN_HELD_OUT, AlignedSet, split_people
from patchface.faces.labelled import LabelledPhotos
from patchface.faces.patches import CANDIDATES
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.text import read_text, write_json
from patchface.gen.architectures import ARCHITECTURES
from patchface.gen.settings import Settings
from patchface.inference.cache import cached_embeddings
from patchface.inference.network import Network
from patchface.model.model import Model
from patchface.training.calibrating import calibrated, unseen_by
from patchface.training.net_run import NetRun, RunContext, set_up_all

log = logging.getLogger(__name__)

FIRST, LATER = ARCHITECTURES["mfm-facenet"], ARCHITECTURES["res-facenet"]
PEOPLE_NEEDED = people_needed(ScorerSettings(FIRST.scorer)) + MIN_HELD_OUT
KEPT = 8

_FACES_TO_SELECT_ON = 10_000


def check_counts(candidates: int, keep: int) -> None:
    if not 2 <= keep <= candidates <= len(CANDIDATES):
        raise InputError(
            f"The cascade needs 2 ≤ {argument('keep')} ≤ {argument('candidates')} ≤ "
            f"{len(CANDIDATES)}."
        )


def check_held_out(faces: AlignedSet, needed: int, user: str) -> None:
    if faces.held_out_people < needed:
        raise InputError(
            f"{user} needs {needed} held-out people, and {faces.root} has {faces.held_out_people}. "
            f"Prepare it with {argument('hold_out')}."
        )


@dataclass(frozen=True)
class CascadeRun:
    context: RunContext
    settings: Settings
    faces: AlignedSet
    root: Path
    candidates: int
    keep: int

    @cached_property
    def nets(self) -> list[NetRun]:
        context, settings, faces = self.context, self.settings, self.faces
        folder = self.root / "nets"
        return [NetRun(context, FIRST, settings, faces, folder / "mfm")] + [
            NetRun(context, LATER, settings, faces, folder / f"patch{number:02}", patch)
            for number, patch in enumerate(CANDIDATES[: self.candidates])
        ]

    def check(self) -> None:
        """Of every net, so that a refusal does not come days into the training."""
        check_held_out(self.faces, PEOPLE_NEEDED, "The cascade")
        for net in self.nets:
            net.check()

    def train(self) -> tuple[Model, Benchmark]:
        """The calibrated cascade, and people who had no part in choosing or calibrating it."""
        set_up_all(self.nets)
        networks = []
        for number, net in enumerate(self.nets, 1):
            if not net.is_trained():
                log.info("Net %d of %d: %s", number, len(self.nets), net.root.name)
            networks.append(net.train())
        first, *patches = networks

        held_out = self.faces.held_out_people
        reported = max(MIN_HELD_OUT, min(held_out // 4, held_out - PEOPLE_NEEDED + MIN_HELD_OUT))
        fitting, unseen = split_people(self.faces.held_out(), reported)
        people = LabelledPhotos.stored(self.faces, fitting)
        benchmark = held_out_benchmark(self.faces, unseen)
        _, *chosen = self._select(patches, people)
        stages = ((first,), (patches[0],), tuple(patches[number] for number in chosen))
        model = calibrated(
            self.context, self.root / "model", stages, people, ScorerSettings(FIRST.scorer)
        )
        return model, unseen_by(model, people, benchmark)

    def _select(self, networks: Sequence[Network], people: LabelledPhotos) -> list[int]:
        record, runtime = self.context.record, self.context.trainer.runtime
        path = self.root / "patches.json"
        inputs = {"networks": [network.digest for network in networks], "keep": self.keep}
        if not record.is_done(path, inputs):
            faces, scores = people.limited(_FACES_TO_SELECT_ON), []
            pairs = sample_pairs(faces.people, each=2000)
            for network in networks:
                features = cached_embeddings(network, faces.photos, runtime, mirror=False)
                scores.append(centred_cosines(features, pairs, features.mean(axis=0)))
            chosen = select_patches(scores, pairs.same, self.keep)
            log.info("The patches that work best together are %s.", ", ".join(map(str, chosen)))
            write_json(path, {"chosen": chosen, "candidates": self.candidates})
            record.finish(path, inputs)
        return json.loads(read_text(path))["chosen"]
