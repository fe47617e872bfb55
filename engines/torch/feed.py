"""Batches for a data layer: which images, cropped and mirrored how, gathered ahead of need.

The images form one endless stream, in which the order, crop and mirror at each position follow
from the seed alone. A run can therefore begin anywhere in it, and processes can share it out.
"""

from collections.abc import Generator, Iterable
from contextlib import closing
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from patchface.engines.torch.stores import Delivery, Room, open_store
from patchface.engines.torch.transfers import upload
from patchface.engines.torch.windows import cut_windows
from patchface.files.errors import InputError
from patchface.files.parallel import in_order
from patchface.nets.geometry import Shape, require
from patchface.nets.image_list import LabelLimit
from patchface.nets.schema import BlobProto, Message
from patchface.nets.sources import open_source
from patchface.nets.weights import read_binary, to_array


class Feed:
    """`batches` brings bytes to the device, and `tops` makes the layer's tops of them there."""

    def __init__(
        self,
        layer: Message,
        limits: list[LabelLimit],
        seed: Shape,
        device: torch.device,
        *,
        training: bool,
    ) -> None:
        self._source, self._limits, self._seed = open_source(layer), limits, seed
        self._device, self._training, self._tops = device, training, len(layer.top)
        transform, self._shuffle = layer.transform_param, layer.image_data_param.shuffle
        self._side, self._mirror, self._scale = (
            transform.crop_size,
            transform.mirror,
            transform.scale,
        )
        skips = layer.image_data_param.rand_skip or 1
        self._skip = int(np.random.default_rng(seed).integers(skips))
        self._epoch = lru_cache(maxsize=2)(self._draw_epoch)

        self._first, _ = self._source[0]
        self.image_shape: Shape = (self._first.shape[2], *self._first.shape[:2])
        self._mean = torch.tensor(self._read_mean(transform), device=device)
        self._labels = np.zeros(len(self._source), np.int64)
        self.keep_in(Room())

    def __len__(self) -> int:
        return len(self._source)

    def keep_in(self, room: Room) -> str:
        """Keep each image once it is decoded, if there is room for all. Say where."""
        self._store = open_store(self._first, len(self), self._device, room)
        gigabytes = self._first.nbytes * len(self) / 1e9
        return f"The {len(self):,} images, {gigabytes:.2g} GB of pixels, are {self._store.place}."

    def batches(self, starts: Iterable[int], size: int, threads: int) -> Generator[list[Tensor]]:
        """For each run of `size` images from these positions in the stream, what `tops` takes."""
        drawn = (self._drawn(start + self._skip, size) for start in starts)
        with closing(in_order(self._gather, drawn, threads)) as gathered:
            for deliver, plan in gathered:
                yield [deliver(), *upload([plan], self._device)]

    def tops(self, pixels: Tensor, plan: Tensor, dtype: torch.dtype) -> list[Tensor]:
        """For (N, H, W, C) pixels, `plan` has each window's top and left, coin, and label."""
        is_image = self._mean.ndim > 1
        images = pixels - self._mean if is_image else pixels
        if self._side or self._mirror:  # Caffe mirrors in the test phase too, if the layer asks
            size = (self._side, self._side) if self._side else pixels.shape[1:3]
            images = cut_windows(
                images, plan[:, :2], size, plan[:, 2] > 0 if self._mirror else None
            )
        images = (images if is_image else images - self._mean).mul_(self._scale)
        return [images.to(dtype).permute(0, 3, 1, 2), plan[:, 3].float()][: self._tops]

    def _drawn(self, start: int, size: int) -> np.ndarray:
        """For each position, an image's index and three random numbers."""
        parts, count = [], len(self)
        for epoch in range(start // count, (start + size - 1) // count + 1):
            offset = start - epoch * count
            parts.append(self._epoch(epoch)[max(offset, 0) : offset + size])
        return np.concatenate(parts, dtype=np.int64)

    def _draw_epoch(self, epoch: int) -> np.ndarray:
        random, count = np.random.default_rng([*self._seed, 1 + epoch]), len(self)
        order = random.permutation(count) if self._shuffle else np.arange(count)
        draws = random.integers(2**31, size=(count, 3), dtype=np.int32)
        return np.column_stack([order.astype(np.int32), draws])

    def _gather(self, drawn: np.ndarray) -> tuple[Delivery, np.ndarray]:
        indices, draws, coins = drawn[:, 0].copy(), drawn[:, 1:3], drawn[:, 3] % 2
        corners = self._corners(draws, self._first)

        def decode(row: int) -> tuple[np.ndarray, bool]:
            image, self._labels[indices[row]] = self._read_checked(indices[row])
            if image.shape == self._first.shape:
                return image, True
            # A batch has one size, so this image's window goes into the corner of a blank one.
            (top, left), side = self._corners(draws[row], image), self._side
            blank, corners[row] = np.zeros_like(self._first), 0
            blank[:side, :side] = image[top : top + side, left : left + side]
            return blank, False

        delivery = self._store.gather(indices, decode)
        return delivery, np.column_stack([corners, coins, self._labels[indices]])

    def _corners(self, draws: np.ndarray, image: np.ndarray) -> np.ndarray:
        if not self._side:
            return np.zeros_like(draws)
        spare = np.subtract(image.shape[:2], self._side)
        return draws % (spare + 1) if self._training else np.full_like(draws, spare // 2)

    def _read_checked(self, index: int) -> tuple[np.ndarray, int]:
        image, label = self._source[index]
        shape, side = (image.shape[2], *image.shape[:2]), self._side
        may_differ = side and self._mean.ndim == 1 and shape[0] == self.image_shape[0]
        if shape != self.image_shape and not (may_differ and min(shape[1:]) >= side):
            name = self._source.name(index)
            raise InputError(
                f"{name} has the shape {shape}, and the first image {self.image_shape}."
            )
        if image.dtype != self._first.dtype:
            name = self._source.name(index)
            raise InputError(
                f"{name} holds {image.dtype}, and the first image {self._first.dtype}."
            )
        for limit in self._limits:
            if not limit.allows(label):
                raise limit.error(self._source.name(index), label)
        return image, label

    def _read_mean(self, transform: Message) -> np.ndarray:
        """One value, one for each channel, or a (height, width, channels) image."""
        if not transform.mean_file:
            means = np.array(transform.mean_value or [0], np.float32)
            require(
                len(means) in (1, self.image_shape[0]), "it needs one mean_value, or one a channel"
            )
            return means
        require(not transform.mean_value, "give mean_file or mean_value, not both")
        path = Path(transform.mean_file)
        mean = to_array(read_binary(path, BlobProto, "mean file"), path)
        require(mean.shape[-3:] == self.image_shape, f"{path} does not have its images' shape")
        return mean.reshape(self.image_shape).transpose(1, 2, 0).copy()
