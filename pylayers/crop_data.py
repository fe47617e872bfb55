"""The patch paper's crop-data layer (section 3.1): a fixed window, cut from each image online.

    layer {
      name: "patch" type: "Python" bottom: "data" top: "patch"
      python_param {
        module: "crop_data" layer: "CropData"
        param_str: '{"x": 27, "y": 50, "width": 136, "height": 136}'
      }
    }

x is the column and y the row of the window's top left corner.
"""

import json
from typing import Sequence

import caffe


class CropData(caffe.Layer):
    def setup(self, bottom: Sequence, top: Sequence) -> None:
        if len(bottom) != 1 or len(top) != 1:
            raise ValueError("CropData takes one bottom and one top")
        settings = json.loads(self.param_str)
        self.x, self.y, self.width, self.height = (
            settings[name] for name in ("x", "y", "width", "height")
        )
        self.window = (..., slice(self.y, self.y + self.height), slice(self.x, self.x + self.width))

    def reshape(self, bottom: Sequence, top: Sequence) -> None:
        batch, channels, height, width = bottom[0].shape
        across = 0 <= self.x < self.x + self.width <= width
        down = 0 <= self.y < self.y + self.height <= height
        if not (across and down):
            raise ValueError(f"the window {self.param_str} is outside the {width}x{height} image")
        top[0].reshape(batch, channels, self.height, self.width)

    def forward(self, bottom: Sequence, top: Sequence) -> None:
        top[0].data[...] = bottom[0].data[self.window]

    def backward(self, top: Sequence, propagate_down: Sequence, bottom: Sequence) -> None:
        if propagate_down[0]:
            bottom[0].diff[...] = 0
            bottom[0].diff[self.window] = top[0].diff
