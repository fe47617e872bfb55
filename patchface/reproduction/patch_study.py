"""The patch paper's nets: each patch alone, and the best combination of each count."""

import logging
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from patchface.benchmark import Benchmark
from patchface.cascade import Cascade
from patchface.embedding import embed_cached, features_of
from patchface.eval.paper_tables import combined_name, finetuned_name, single_name
from patchface.eval.scorers import centred_cosines
from patchface.eval.selection import misfit
from patchface.faces.aligned_set import AlignedSet
from patchface.files.writing import write_file
from patchface.gen.architectures import ARCHITECTURES, PATCHES
from patchface.model import NET, WEIGHTS, Model
from patchface.nets.prototxt import read_net, to_text
from patchface.reproduction.scope import Scope
from patchface.runtime import Runtime
from patchface.workflows.net_run import NetRun, Trainer

log = logging.getLogger(__name__)

_ALL = [*range(len(PATCHES))]


@dataclass(frozen=True)
class PatchStudy:
    faces: AlignedSet
    choosing: Benchmark
    """Held-out people, on whom the patches are chosen."""
    scope: Scope
    root: Path
    trainer: Trainer
    note: str
    combinations: dict[str, list[int]] = field(default_factory=dict)
    """For each method that has run, the patches in the order in which they were chosen."""

    def models(self) -> Iterator[tuple[str, Model]]:
        """Train whatever is unfinished, and give each model under its name in the report."""
        if "res" in self.scope.parts:
            for patch in _ALL:
                yield single_name(patch), self._softmax(self._run("resnet18", [patch]))
        for family in self.scope.families:
            yield from self._family(family)

    def _family(self, family: str) -> Iterator[tuple[str, Model]]:
        separate, joint = (f"{kind}-{family.title()}" for kind in ("Separate", "Joint"))
        # Separate branches never meet, so one net with all of them holds every combination.
        run = self._run(separate.lower(), _ALL)
        whole = self._softmax(run)
        features = self._features(whole)
        by_branch = features.reshape(len(features), 2, 1 + len(_ALL), -1)

        def separate_loss(chosen: list[int], patch: int) -> float:
            kept = by_branch[:, :, [0, *(1 + n for n in (*chosen, patch))]]
            return self._loss(kept.reshape(len(features), -1))

        def ranked(chosen: list[int]) -> list[int]:
            return sorted((n for n in _ALL if n not in chosen), key=partial(separate_loss, chosen))

        baseline = self._branches(run, whole, [])
        yield from ((combined_name(method, 0), baseline) for method in (separate, joint))
        for chosen in self._greedy(separate, lambda chosen: ranked(chosen)[0]):
            yield combined_name(separate, len(chosen)), self._branches(run, whole, chosen)

        def best_joint(chosen: list[int]) -> int:
            """A joint net must be trained to be judged, so separate ones give a shortlist."""
            shortlist = ranked(chosen)[: self.scope.shortlist]
            nets = {n: self._softmax(self._run(joint.lower(), [*chosen, n])) for n in shortlist}
            return min(nets, key=lambda n: self._loss(self._features(nets[n])))

        for chosen in self._greedy(joint, best_joint):
            best = self._run(joint.lower(), chosen)
            yield combined_name(joint, len(chosen)), self._softmax(best)
            if len(chosen) == 2:
                yield finetuned_name(joint), best.trained(self.trainer)

    def _greedy(self, method: str, choose: Callable[[list[int]], int]) -> Iterator[list[int]]:
        chosen = self.combinations[method] = []
        while len(chosen) < self.scope.most_patches:
            chosen.append(choose(chosen))
            yield chosen

    def _run(self, architecture: str, patches: list[int]) -> NetRun:
        whole = patches == _ALL and architecture.startswith("separate")
        folder = self.root / (architecture if whole else _named(architecture, patches))
        settings = self.scope.with_patches(patches)
        run = NetRun(ARCHITECTURES[architecture], settings, self.faces, folder, self.note)
        run.set_up(restart=False)
        return run

    def _softmax(self, run: NetRun) -> Model:
        return run.trained(self.trainer, stages=1)

    def _branches(self, run: NetRun, whole: Model, patches: list[int]) -> Model:
        """A model of the whole face's branch and these patches', cut from the net with all."""
        net = read_net(whole.folder / NET)
        concat = net.layer[-1]
        concat.bottom[1:] = [concat.bottom[1 + n] for n in sorted(patches)]
        with tempfile.TemporaryDirectory() as scratch:
            write_file(path := Path(scratch, NET), to_text(net))
            folder = run.root / "branches" / _named(run.design.name, patches)
            return run.package(path, whole.folder / WEIGHTS, folder, concat.top[0])

    def _features(self, model: Model) -> np.ndarray:
        runtime = Runtime(precision="fp32")
        reader = self.choosing.reader(Cascade(model.folder, ((model,),)), runtime.cores)
        return features_of(embed_cached(model, self.choosing.photos, reader, runtime, mirror=True))

    def _loss(self, features: np.ndarray) -> float:
        pairs = self.choosing.pairs
        return misfit(centred_cosines(features, pairs, features.mean(axis=0)), pairs.same)


def _named(architecture: str, patches: list[int]) -> str:
    return f"{architecture}-{'+'.join(str(n + 1) for n in sorted(patches)) or 'face'}"
