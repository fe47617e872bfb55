"""What a reproduction would train, and roughly what that costs."""

import time
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from patchface.gen.architectures import ARCHITECTURES, PATCHES
from patchface.gen.render import render
from patchface.gen.settings import Data, Settings
from patchface.inference.network import MANIFEST
from patchface.nets.costs import multiply_adds
from patchface.nets.graph import build_graph
from patchface.nets.prototxt import active_layers, parse_net
from patchface.nets.schema import TRAIN
from patchface.reproduction.scope import Scope
from patchface.training.record import Record

_OPERATIONS = 6
"""For each multiply-add: two operations forward, and twice as many back."""
_SHARE_OF_PEAK = {"Caffe": 0.3, "PyTorch in fp32": 0.8}
"""Of a matrix product's speed, on paper-size Joint-Res. Narrow nets reach far less."""
_TITAN_X = 3e12
"""Half of its nominal peak."""


@dataclass(frozen=True)
class Step:
    title: str
    nets: int
    finished: int
    operations: float
    """For one net."""


@dataclass(frozen=True)
class Plan:
    steps: list[Step]

    @cached_property
    def peak(self) -> float:
        """This machine's operations a second, in a matrix product."""
        square, seconds = np.ones((1536, 1536), np.float32), []
        for _ in range(3):
            began = time.perf_counter()
            np.matmul(square, square)
            seconds.append(time.perf_counter() - began)
        return 2 * len(square) ** 3 / min(seconds)

    @property
    def operations(self) -> float:
        return sum((step.nets - step.finished) * step.operations for step in self.steps)

    def __str__(self) -> str:
        width = max(len(step.title) for step in self.steps)
        lines = [f"{'Training':<{width}}  Nets  Finished  TFLOP a net"]
        lines += [
            f"{x.title:<{width}}  {x.nets:>4}  {x.finished:>8}  {x.operations / 1e12:>11,.1f}"
            for x in self.steps
        ]
        speeds = {f"{name} on this CPU": self.peak * x for name, x in _SHARE_OF_PEAK.items()}
        speeds[f"a GPU that sustains {_TITAN_X / 1e12:g} TFLOP/s"] = _TITAN_X
        lines.append(f"{self.operations / 1e12:,.1f} TFLOP are left. By a rough estimate:")
        lines += [f"  {_span(self.operations / x)} for {name}" for name, x in speeds.items()]
        lines.append("Narrow nets take longer than that, and aligning and scoring come on top.")
        return "\n".join(lines)


def plan_of(scope: Scope, people: int, record: Record, *, restart: bool) -> Plan:
    """It also refuses settings with which any of the nets cannot be built."""

    def step(
        title: str, nets: int, pattern: str, architecture: str, settings: Settings, stage: int = 0
    ) -> Step:
        rendering = render(ARCHITECTURES[architecture], settings, Data(people=people), record.root)
        layers = active_layers(parse_net(rendering.files["train_val.prototxt"]), TRAIN)
        images = rendering.stages[stage].iterations * rendering.batch
        each = _OPERATIONS * images * sum(map(multiply_adds, build_graph(layers).nodes))
        models = () if restart else record.root.glob(f"{pattern}/{MANIFEST}")
        finished = sum(_is_finished(record, model, settings) for model in models)
        return Step(title, nets, min(nets, finished), each)

    def first(count: int) -> Settings:
        return scope.with_patches([*range(count)])

    six, steps = len(PATCHES), []
    if "res" in scope.parts:
        pattern = "nets/resnet18-?/softmax-model"
        steps.append(step("resnet18 on each patch alone", six, pattern, "resnet18", first(1)))
    for family in scope.families:
        separate, joint = f"separate-{family}", f"joint-{family}"
        pattern = f"nets/{separate}/softmax-model"
        steps.append(step(f"{separate} with all patches", 1, pattern, separate, first(six)))
        for count in range(1, scope.most_patches + 1):
            nets = min(scope.shortlist, six + 1 - count)
            pattern = f"nets/{joint}-{'+'.join('?' * count)}/softmax-model"
            steps.append(step(f"{joint} with {count} of them", nets, pattern, joint, first(count)))
        pattern = f"nets/{joint}-?+?/model"
        steps.append(step(f"{joint}, the centre-loss stage", 1, pattern, joint, first(2), stage=1))
    if "cascade" in scope.parts:
        for name, nets, folder in (
            ("mfm-facenet", 1, "mfm"),
            ("res-facenet", scope.candidates, "patch*"),
        ):
            pattern = f"cascade/nets/{folder}/model"
            steps.append(
                step(f"{name} for the cascade", nets, pattern, name, scope.cascade_settings)
            )
    return Plan(steps)


def _is_finished(record: Record, model: Path, settings: Settings) -> bool:
    used = record.inputs_of(model.parent.parent / "solvers") or {}
    free = ("patches",) if settings.memory else ("patches", "memory")  # the run keeps its own
    is_alike = all(used.get(name) == x for name, x in asdict(settings).items() if name not in free)
    return is_alike and record.inputs_of(model) is not None


def _span(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} seconds"
