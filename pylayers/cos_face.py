"""CosFace's classifier (Wang et al., 2018), to stand before a SoftmaxWithLoss.

    layer {
      name: "classifier" type: "Python" bottom: "embedding" bottom: "label" top: "classifier"
      python_param {
        module: "cos_face" layer: "CosFace"
        param_str: '{"classes": 10575, "scale": 16, "margin": 0.2}'
      }
    }

A score is `scale` times the cosine between the feature and the class's weights. In training, the
right class's cosine is first lowered by `margin`. The weights are the layer's blob.
"""

import json
from typing import Sequence, Tuple

import caffe
import numpy as np

EPSILON = 1e-12


class CosFace(caffe.Layer):
    def setup(self, bottom: Sequence, top: Sequence) -> None:
        if len(bottom) != 2 or len(top) != 1:
            raise ValueError("CosFace takes two bottoms, features and labels, and one top")
        settings = json.loads(self.param_str)
        self.classes, self.scale = settings["classes"], settings["scale"]
        self.margin = settings["margin"] if self.phase == caffe.TRAIN else 0
        shape = (self.classes, bottom[0].count // bottom[0].shape[0])
        self.blobs.add_blob(*shape)
        # A Python layer has no filler, and cannot read the solver's seed.
        self.blobs[0].data[...] = np.random.RandomState(0).normal(0, 0.01, shape)

    def reshape(self, bottom: Sequence, top: Sequence) -> None:
        if bottom[1].count != bottom[0].shape[0]:
            raise ValueError("CosFace needs one label for each feature")
        top[0].reshape(bottom[0].shape[0], self.classes)

    def forward(self, bottom: Sequence, top: Sequence) -> None:
        labels = bottom[1].data.ravel().astype(int)
        if labels.min() < 0 or labels.max() >= self.classes:
            raise ValueError(f"CosFace got a label outside 0 to {self.classes - 1}")
        self.features, self.feature_lengths = _unit(bottom[0].data.reshape(len(labels), -1))
        self.weights, self.weight_lengths = _unit(self.blobs[0].data)
        cosines = self.features @ self.weights.T
        cosines[np.arange(len(labels)), labels] -= self.margin
        top[0].data[...] = self.scale * cosines

    def backward(self, top: Sequence, propagate_down: Sequence, bottom: Sequence) -> None:
        gradient = self.scale * top[0].diff
        of_weights = _tangent(gradient.T @ self.features, self.weights) / self.weight_lengths
        self.blobs[0].diff[...] += of_weights  # the solver accumulates over iter_size
        if propagate_down[0]:
            of_features = _tangent(gradient @ self.weights, self.features) / self.feature_lengths
            bottom[0].diff[...] = of_features.reshape(bottom[0].diff.shape)


def _unit(rows: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows) + EPSILON)[:, None]
    return rows / lengths, lengths


def _tangent(gradient: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """A row's length has no effect, so its gradient has no part along it."""
    return gradient - unit * np.einsum("ij,ij->i", gradient, unit)[:, None]
