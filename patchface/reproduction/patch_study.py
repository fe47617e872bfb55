"""The patch paper's nets: each patch alone, and the best combination of each count."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from patchface.eval.scoring.logistic import logistic_loss
from patchface.eval.scoring.scorers import centred_cosines
from patchface.eval.scoring.selection import greedy_search, ranked
from patchface.evaluation.benchmark import Benchmark, held_out_benchmark
from patchface.faces.datasets.aligned_set import MIN_HELD_OUT, AlignedSet, StoredFace, split_people
from patchface.files.writing import write_file
from patchface.gen.architectures import ARCHITECTURES, PATCHES
from patchface.inference.cache import cached_embeddings
from patchface.inference.network import MANIFEST, NET, WEIGHTS, Network, load_network
from patchface.nets.prototxt import read_net, to_text
from patchface.reproduction.paper_tables import combined_name, finetuned_name, single_name
from patchface.reproduction.scope import Scope
from patchface.training.cascade_run import check_held_out
from patchface.training.net_run import NetRun, RunContext, discard_training

_ALL = [*range(len(PATCHES))]


@dataclass(frozen=True)
class PatchStudy:
    context: RunContext
    scope: Scope
    faces: AlignedSet
    combinations: dict[str, list[int]] = field(default_factory=dict)
    """For each method that has run, the patches in the order in which they were chosen."""

    @cached_property
    def halves(self) -> tuple[list[StoredFace], list[StoredFace]]:
        """Of the held-out people: those who choose the patches, and those who are reported on."""
        return split_people(self.faces.held_out(), self.faces.held_out_people // 2)

    def check(self) -> None:
        check_held_out(self.faces, 2 * MIN_HELD_OUT, "The patch paper")
        if "res" in self.scope.parts:
            self._run("resnet18", [0]).check()
        for family in self.scope.families:
            self._run(f"separate-{family}", _ALL).check()

    def networks(self) -> Iterator[tuple[str, Network]]:
        """Train whatever is unfinished, and give each network under its name in the report."""
        record = self.context.record
        if self.context.restart:  # all at once, since the search may not come the same way again
            for family in self.scope.families:
                for folder in record.root.glob(f"nets/*{family}*"):
                    discard_training(record, folder)
        if "res" in self.scope.parts:
            for patch in _ALL:
                yield single_name(patch), self._softmax("resnet18", [patch])
        for family in self.scope.families:
            yield from self._family(family)

    def _family(self, family: str) -> Iterator[tuple[str, Network]]:
        separate, joint = (f"{kind}-{family.title()}" for kind in ("Separate", "Joint"))
        # Separate branches never meet, so one net with all of them holds every combination.
        whole = self._softmax(separate.lower(), _ALL)
        features = self._features(whole)
        by_branch = features.reshape(len(features), 2, 1 + len(_ALL), -1)

        def separate_loss(patches: list[int]) -> float:
            kept = by_branch[:, :, [0, *(1 + n for n in patches)]]
            return self._loss(kept.reshape(len(features), -1))

        def joint_loss(patches: list[int]) -> float:
            return self._loss(self._features(self._softmax(joint.lower(), patches)))

        def shortlist(chosen: list[int]) -> list[int]:
            """A joint net must be trained to be judged, so separate ones narrow the choice."""
            return ranked(_ALL, chosen, separate_loss)[: self.scope.shortlist]

        baseline, most = self._branches(separate.lower(), whole, []), self.scope.most_patches
        yield from ((combined_name(method, 0), baseline) for method in (separate, joint))
        for chosen in greedy_search(lambda _: _ALL, separate_loss, [], most):
            self.combinations[separate] = chosen
            yield (
                combined_name(separate, len(chosen)),
                self._branches(separate.lower(), whole, chosen),
            )
        for chosen in greedy_search(shortlist, joint_loss, [], most):
            self.combinations[joint] = chosen
            yield combined_name(joint, len(chosen)), self._softmax(joint.lower(), chosen)
            if len(chosen) == 2:
                yield finetuned_name(joint), self._run(joint.lower(), chosen).train()

    def _run(self, architecture: str, patches: list[int]) -> NetRun:
        is_whole = patches == _ALL and architecture.startswith("separate")
        name = architecture if is_whole else _named(architecture, patches)
        design, settings = ARCHITECTURES[architecture], self.scope.with_patches(patches)
        return NetRun(
            self.context, design, settings, self.faces, self.context.record.root / "nets" / name
        )

    def _softmax(self, architecture: str, patches: list[int]) -> Network:
        run = self._run(architecture, patches)
        run.set_up()
        return run.train(stages=1)

    def _branches(self, architecture: str, whole: Network, patches: list[int]) -> Network:
        """The whole face's branch and these patches', cut from the net with all."""
        run, record, inputs = (
            self._run(architecture, _ALL),
            self.context.record,
            {"whole": whole.digest},
        )
        folder = run.root / "branches" / _named(architecture, patches)
        if not record.is_done(folder / MANIFEST, inputs):
            net = read_net(whole.folder / NET)
            concat = net.layer[-1]
            concat.bottom[1:] = [concat.bottom[1 + n] for n in sorted(patches)]
            with tempfile.TemporaryDirectory() as scratch:
                write_file(path := Path(scratch, NET), to_text(net))
                run.package(path, whole.folder / WEIGHTS, folder, concat.top[0])
            record.finish(folder / MANIFEST, inputs)
        return load_network(folder)

    @cached_property
    def _choosing(self) -> Benchmark:
        return held_out_benchmark(self.faces, self.halves[0])

    def _features(self, network: Network) -> np.ndarray:
        runtime = replace(self.context.trainer.runtime, precision="fp32")
        return cached_embeddings(network, self._choosing.photos, runtime, mirror=True)

    def _loss(self, features: np.ndarray) -> float:
        pairs = self._choosing.pairs
        return logistic_loss(centred_cosines(features, pairs, features.mean(axis=0)), pairs.same)


def _named(architecture: str, patches: list[int]) -> str:
    return f"{architecture}-{'+'.join(str(n + 1) for n in sorted(patches)) or 'face'}"
