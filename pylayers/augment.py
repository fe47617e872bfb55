"""Training faces moved, relit and partly hidden, each in its own way.

    layer {
      name: "augmented" type: "Python" bottom: "data" bottom: "draws" top: "augmented"
      python_param {
        module: "augment" layer: "Augment"
        param_str: '{"move": 0.04, "light": 0.25, "hide": 0.3}'
      }
    }

`draws` has eleven numbers from 0 to 1 for each image, such as a uniform DummyData gives, so the
solver's seed decides them. In the test phase the images pass unchanged.

    move    the most that an image is shifted, as a share of its side; it is zoomed and turned by
            up to twice as much
    light   the most that saturation, contrast and brightness change, for pixels from −1 to 1
    hide    the share of the images in which a box, of 20% to 50% of each side, is set to 0
"""

import json
from typing import Sequence

import caffe
import numpy as np

DRAWS = 11


class Augment(caffe.Layer):
    def setup(self, bottom: Sequence, top: Sequence) -> None:
        if len(bottom) != 2 or len(top) != 1:
            raise ValueError("Augment takes two bottoms, images and draws, and one top")
        settings = json.loads(self.param_str)
        self.move, self.light, self.hide = (
            settings[name] * (self.phase == caffe.TRAIN) for name in ("move", "light", "hide")
        )

    def reshape(self, bottom: Sequence, top: Sequence) -> None:
        if bottom[1].shape[0] < bottom[0].shape[0] or list(bottom[1].shape)[1:] != [DRAWS]:
            raise ValueError(f"Augment needs {DRAWS} draws for each image")
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom: Sequence, top: Sequence) -> None:
        for image, draws, result in zip(bottom[0].data, bottom[1].data, top[0].data):
            change = _Change(self, draws, *image.shape[1:])
            pixels = image.reshape(len(image), -1)
            moved = (pixels.take(change.sources, axis=1) * change.shares).sum(axis=1)
            result[...] = (change.shown * (change.tinted(moved) + change.glow)).reshape(image.shape)

    def backward(self, top: Sequence, propagate_down: Sequence, bottom: Sequence) -> None:
        if not propagate_down[0]:
            return
        bottom[0].diff[...] = 0
        for result, draws, given in zip(bottom[0].diff, bottom[1].data, top[0].diff):
            change = _Change(self, draws, *result.shape[1:])
            gradient = change.tinted(change.shown * given.reshape(len(given), -1))
            for plane, values in zip(result, gradient):
                np.add.at(plane.reshape(-1), change.sources, values * change.shares)


class _Change:
    """What one image's draws do to its pixels, which are taken row by row."""

    def __init__(self, layer: Augment, draws: np.ndarray, height: int, width: int) -> None:
        down, across, zoom, turn = layer.move * (2 * draws[:4] - 1)
        self.saturation, self.contrast, self.glow = layer.light * (2 * draws[4:7] - 1)
        chance, side, top, left = draws[7:]
        y, x = np.indices((height, width), np.float32).reshape(2, -1)

        share = 0.2 + 0.3 * side
        rows = np.abs((y + 0.5) / height - top) < share / 2
        columns = np.abs((x + 0.5) / width - left) < share / 2
        self.shown = ~(rows & columns & (chance < layer.hide))

        dy, dx = y - (height - 1) / 2, x - (width - 1) / 2
        y = (y + 2 * (zoom * dy + turn * dx) + down * height).clip(0, height - 1)
        x = (x + 2 * (zoom * dx - turn * dy) + across * width).clip(0, width - 1)
        # Bilinear: the four pixels around each point, and the share of each.
        around_y, around_x = (np.array([np.floor(at), np.ceil(at)], int) for at in (y, x))
        of_y, of_x = (np.array([1 - at % 1, at % 1]) for at in (y, x))
        self.sources = (around_y[:, None] * width + around_x).reshape(4, -1)
        self.shares = (of_y[:, None] * of_x).reshape(4, -1)

    def tinted(self, pixels: np.ndarray) -> np.ndarray:
        """A symmetric map of the channels, so it serves the gradient too."""
        return (1 + self.contrast) * (pixels + self.saturation * (pixels - pixels.mean(axis=0)))
