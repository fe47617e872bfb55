"""Batches for a data layer: which images, cropped and mirrored how, decoded ahead of need.

The images form one endless stream, in which the order, crop and mirror at each position follow
from the seed alone. A run can therefore begin anywhere in it, and processes can share it out.
"""

import os
from collections.abc import Generator, Iterable
from contextlib import closing
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from patchface.engines.torch.process_group import local_size
from patchface.engines.torch.sources import open_source
from patchface.files.errors import InputError
from patchface.files.parallel import in_order
from patchface.nets.geometry import Shape, require
from patchface.nets.image_list import LabelLimit
from patchface.nets.schema import BlobProto, Message
from patchface.nets.weights import read_binary, to_array

_SHARE_OF_MEMORY = 1 / 8
"""A set whose decoded images fit in this much of the machine's memory is decoded only once."""


class Feed:
    def __init__(
        self, layer: Message, limits: list[LabelLimit], seed: Shape, *, training: bool
    ) -> None:
        self._source, self._limits, self._seed = open_source(layer), limits, seed
        self._transform, self._training = layer.transform_param, training
        self._shuffle, self._tops = layer.image_data_param.shuffle, len(layer.top)
        self._skip = np.random.default_rng(seed).integers(layer.image_data_param.rand_skip or 1)
        self._epoch = lru_cache(maxsize=4)(self._draw_epoch)

        first, _ = self._source[0]
        self.image_shape: Shape = (first.shape[2], *first.shape[:2])
        self._mean_image = self._read_mean_image()
        means = list(self._transform.mean_value) or [0.0]
        require(len(means) in (1, first.shape[2]), "it needs one mean_value, or one a channel")
        self._mean = torch.tensor(means)
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        fits = first.nbytes * len(self._source) * local_size() < memory * _SHARE_OF_MEMORY
        self._read = lru_cache(maxsize=None if fits else 0)(self._read_checked)

    def batches(
        self,
        starts: Iterable[int],
        size: int,
        device: torch.device,
        dtype: torch.dtype,
        threads: int,
    ) -> Generator[list[Tensor], None, None]:
        """The layer's tops for each run of `size` images from these positions in the stream."""

        def gather(start: int) -> list[Tensor]:
            tensors = map(torch.from_numpy, self._gather(start, size))
            if device.type != "cuda":
                return list(tensors)
            with torch.cuda.device(device):  # a new thread starts on card 0
                return [tensor.pin_memory() for tensor in tensors]

        mean, scale = self._mean.to(device), self._transform.scale
        with closing(in_order(gather, starts, threads)) as gathered:
            for tensors in gathered:
                # Bytes cross to the device, a quarter the size of floats, and are scaled there.
                pixels, labels = (x.to(device, non_blocking=True) for x in tensors)
                images = torch.sub(pixels, mean).mul_(scale).to(dtype).permute(0, 3, 1, 2)
                yield [images, labels][: self._tops]

    def _gather(self, start: int, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Cropping and mirroring happen in the one copy that puts an image into its batch."""
        images, labels = [], []
        for position in range(start + self._skip, start + self._skip + size):
            epoch, offset = divmod(position, len(self._source))
            order, draws = self._epoch(epoch)
            image, label = self._read(int(order[offset]))
            images.append(self._transformed(image, *draws[offset].tolist()))
            labels.append(label)
        return np.stack(images), np.array(labels, np.float32)

    def _draw_epoch(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        random, count = np.random.default_rng([*self._seed, 1 + epoch]), len(self._source)
        order = random.permutation(count) if self._shuffle else np.arange(count)
        return order, random.integers(2**31, size=(count, 3), dtype=np.int32)

    def _transformed(self, image: np.ndarray, down: int, across: int, coin: int) -> np.ndarray:
        if self._mean_image is not None:
            image = image - self._mean_image
        if side := self._transform.crop_size:
            y, x = (
                draw % (extent - side + 1) if self._training else (extent - side) // 2
                for draw, extent in zip((down, across), image.shape, strict=False)
            )
            image = image[y : y + side, x : x + side]
        # Caffe mirrors in the test phase too, if the layer asks for it.
        return (
            cv2.flip(image, 1).reshape(image.shape)
            if self._transform.mirror and coin % 2
            else image
        )

    def _read_checked(self, index: int) -> tuple[np.ndarray, int]:
        image, label = self._source[index]
        shape, side = (image.shape[2], *image.shape[:2]), self._transform.crop_size
        may_differ = side and self._mean_image is None and shape[0] == self.image_shape[0]
        if shape != self.image_shape and not (may_differ and min(shape[1:]) >= side):
            name = self._source.name(index)
            raise InputError(
                f"{name} has the shape {shape}, and the first image {self.image_shape}."
            )
        for limit in self._limits:
            if not limit.allows(label):
                raise limit.error(self._source.name(index), label)
        return image, label

    def _read_mean_image(self) -> np.ndarray | None:
        if not self._transform.mean_file:
            return None
        require(not self._transform.mean_value, "give mean_file or mean_value, not both")
        path = Path(self._transform.mean_file)
        mean = to_array(read_binary(path, BlobProto, "mean file"), path)
        require(mean.shape[-3:] == self.image_shape, f"{path} does not have its images' shape")
        return mean.reshape(self.image_shape).transpose(1, 2, 0)
