"""Rows of a table, by each image's index. ImageData has one label, and this turns it into more.

    layer {
      name: "target" type: "Python" bottom: "index" top: "target"
      python_param {
        module: "look_up" layer: "LookUp"
        param_str: '{"file": "teacher/embeddings.npy", "rows": 494414, "columns": 128}'
      }
    }

The table stays on disk, where an Embed layer would put it into every step and every snapshot.
"""

import json
from typing import Sequence

import caffe
import numpy as np


class LookUp(caffe.Layer):
    def setup(self, bottom: Sequence, top: Sequence) -> None:
        if len(bottom) != 1 or len(top) != 1:
            raise ValueError("LookUp takes one bottom and one top")
        settings = json.loads(self.param_str)
        self.table = np.load(settings["file"], mmap_mode="r", allow_pickle=False)
        if self.table.shape != (settings["rows"], settings["columns"]):
            raise ValueError(f"{settings['file']} has the shape {self.table.shape}")

    def reshape(self, bottom: Sequence, top: Sequence) -> None:
        top[0].reshape(bottom[0].count, self.table.shape[1])

    def forward(self, bottom: Sequence, top: Sequence) -> None:
        indices = bottom[0].data.ravel().astype(int)
        if indices.min() < 0 or indices.max() >= len(self.table):
            raise ValueError(f"LookUp got an index outside 0 to {len(self.table) - 1}")
        top[0].data[...] = self.table[indices]

    def backward(self, top: Sequence, propagate_down: Sequence, bottom: Sequence) -> None:
        """An index has no gradient."""
