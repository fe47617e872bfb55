"""The patch paper's crop-data layer (section 3.1): a window, cut from each image online.

    layer {
      name: "patch" type: "Python" bottom: "data" top: "patch"
      python_param {
        module: "crop_data" layer: "CropData"
        param_str: '{"x": 27, "y": 50, "width": 136, "height": 136}'
      }
    }

x is the column and y the row of the window's top left corner.

With `"jitter": J` it takes a second bottom: two numbers from 0 to 1 for each image, such as a
uniform DummyData gives. In training they move that image's window down and across, by up to J
either way within the image. In the test phase the window stays at x, y.
"""

import json
from typing import Sequence

import caffe
import numpy as np


class CropData(caffe.Layer):
    def setup(self, bottom: Sequence, top: Sequence) -> None:
        settings = json.loads(self.param_str)
        if len(bottom) != 1 + ("jitter" in settings) or len(top) != 1:
            raise ValueError("CropData takes one top, and one bottom or, with jitter, two")
        self.corner = np.array([settings["y"], settings["x"]])
        self.size = np.array([settings["height"], settings["width"]])
        self.jitter = settings.get("jitter", 0) if self.phase == caffe.TRAIN else 0

    def reshape(self, bottom: Sequence, top: Sequence) -> None:
        batch, channels, height, width = bottom[0].shape
        self.last = (height, width) - self.size
        if (self.size < 1).any() or (self.corner < 0).any() or (self.corner > self.last).any():
            raise ValueError(f"the window {self.param_str} is outside the {width}x{height} image")
        if self.jitter and (bottom[1].shape[0] < batch or list(bottom[1].shape)[1:] != [2]):
            raise ValueError("CropData needs two draws for each image")
        top[0].reshape(batch, channels, *self.size.tolist())

    def forward(self, bottom: Sequence, top: Sequence) -> None:
        batch = bottom[0].shape[0]
        low = np.maximum(self.corner - self.jitter, 0)
        high = np.minimum(self.corner + self.jitter, self.last)
        draws = bottom[1].data[:batch] if self.jitter else np.zeros((batch, 2))
        corners = np.minimum(low + (draws * (high - low + 1)).astype(int), high)
        self.windows = [
            (index, ..., *map(slice, corner, corner + self.size))
            for index, corner in enumerate(corners)
        ]
        for patch, window in zip(top[0].data, self.windows):
            patch[...] = bottom[0].data[window]

    def backward(self, top: Sequence, propagate_down: Sequence, bottom: Sequence) -> None:
        if propagate_down[0]:
            bottom[0].diff[...] = 0
            for gradient, window in zip(top[0].diff, self.windows):
                bottom[0].diff[window] = gradient
