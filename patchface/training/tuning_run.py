"""A net's folder within a run, for a net that starts from a trained model."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from patchface.eval.scoring.diagnosis import check_features
from patchface.faces.datasets.aligned_set import AlignedSet, labels_of
from patchface.faces.labelled import LabelledPhotos
from patchface.gen import tuning
from patchface.gen.architectures import Architecture
from patchface.gen.recipes import Stage
from patchface.gen.render import Rendering
from patchface.gen.settings import Data, Settings
from patchface.inference.cache import cached_embeddings
from patchface.inference.network import MANIFEST, Network
from patchface.nets.graph import build_graph
from patchface.nets.prototxt import active_layers, parse_net
from patchface.nets.schema import TRAIN
from patchface.nets.weights import write_weights
from patchface.training.net_run import TUNED, NetRun, RunContext

START = "start.caffemodel"

_FACES_FOR_A_MEAN = 8


@dataclass(frozen=True)
class TuningRun(NetRun):
    original: Network = field(kw_only=True)

    @classmethod
    def of(
        cls, context: RunContext, original: Network, settings: Settings, faces: AlignedSet
    ) -> TuningRun:
        reading = original.preprocessing
        faces.require(reading.template, "the model")
        design = Architecture(TUNED, reading.height, tuning.RECIPE, template=reading.template.name)
        root = context.record.root
        return cls(context, design, settings, faces, root, reading.patch, original=original)

    @property
    def stages(self) -> tuple[Stage, ...]:
        return (tuning.stage_of(self.settings, self.faces.images),)

    @cached_property
    def rendering(self) -> Rendering:
        faces = self.faces
        data = Data(self._images.resolve(), faces.people, faces.validation_images, faces.images)
        return self._trunk.render(self._sized, data, self._solvers.resolve())

    def _write_solvers(self) -> None:
        super()._write_solvers()
        learned = [face for face in self.faces.faces() if face.split == "train"]
        label, people = labels_of(learned), LabelledPhotos.stored(self.faces, learned)
        people = people[people.spread(_FACES_FOR_A_MEAN * len(label), each=1)]
        runtime, reading = self.context.trainer.runtime, self.original.preprocessing
        features = cached_embeddings(self.original, people.photos, runtime, mirror=False)
        check_features(features)
        labels = np.array([label[person] for person in people.people])
        mean, scale = np.atleast_1d(reading.mean, reading.scale)
        weights = (
            self._trunk.weights
            | tuning.input_weights(reading.channels, mean, scale)
            | tuning.head_weights(self.settings, features, labels)
        )
        net = parse_net(self.rendering.files["train_val.prototxt"])
        write_weights(self._solvers / START, build_graph(active_layers(net, TRAIN)), weights)

    @cached_property
    def _trunk(self) -> tuning.Trunk:
        network = self.original
        return tuning.Trunk(network.title, network.graph, network.weights(), network.feature)

    @property
    def _starting_weights(self) -> list[Path]:
        return [self._solvers / START]

    @property
    def _reading(self) -> dict[str, Any]:
        reading = self.original.preprocessing
        own = {"channels": reading.channels, "mean": reading.mean, "scale": reading.scale}
        return own | {"feature": self.original.feature}

    @cached_property
    def _inputs(self) -> dict[str, Any]:
        return super()._inputs | {"model": self.original.digest}

    def _model(self, stage: Stage) -> Path:
        return self.root / TUNED / MANIFEST
