"""Centre loss (Wen et al., 2016): pulls each feature towards its person's centre.

    layer {
      name: "centre_loss" type: "Python" bottom: "fusion" bottom: "label" top: "centre_loss"
      loss_weight: 0.008
      param { decay_mult: 0 }
      python_param { module: "centre_loss" layer: "CentreLoss" param_str: '{"classes": 10575}' }
    }

The centres are the layer's blob, so the solver moves them and snapshots keep them.
"""

import json
from typing import Sequence

import caffe
import numpy as np


class CentreLoss(caffe.Layer):
    def setup(self, bottom: Sequence, top: Sequence) -> None:
        if len(bottom) != 2 or len(top) != 1:
            raise ValueError("CentreLoss takes two bottoms, features and labels, and one top")
        self.classes = json.loads(self.param_str)["classes"]
        self.blobs.add_blob(self.classes, bottom[0].count // bottom[0].shape[0])

    def reshape(self, bottom: Sequence, top: Sequence) -> None:
        if bottom[1].count != bottom[0].shape[0]:
            raise ValueError("CentreLoss needs one label for each feature")
        top[0].reshape(1)

    def forward(self, bottom: Sequence, top: Sequence) -> None:
        self.labels = bottom[1].data.ravel().astype(int)
        if self.labels.min() < 0 or self.labels.max() >= self.classes:
            raise ValueError(f"CentreLoss got a label outside 0 to {self.classes - 1}")
        batch = len(self.labels)
        self.offsets = bottom[0].data.reshape(batch, -1) - self.blobs[0].data[self.labels]
        top[0].data[0] = np.square(self.offsets).sum() / (2 * batch)

    def backward(self, top: Sequence, propagate_down: Sequence, bottom: Sequence) -> None:
        # The centres follow the authors' update rule, not the loss's gradient: each moves by the
        # sum of its offsets over their count plus one, whatever the loss weight. Adding to the
        # diff, rather than setting it, lets the solver accumulate over iter_size.
        counts = np.bincount(self.labels)[self.labels, None].astype(np.float32)
        np.subtract.at(self.blobs[0].diff, self.labels, self.offsets / (counts + 1))
        if propagate_down[0]:
            gradient = top[0].diff[0] * self.offsets / len(self.labels)
            bottom[0].diff[...] = gradient.reshape(bottom[0].diff.shape)
