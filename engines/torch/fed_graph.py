"""A graph together with the feeds of its data layers."""

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from math import prod

import torch
from torch import Tensor

from patchface.engines.torch.feed import Feed
from patchface.nets.geometry import Shape, require
from patchface.nets.graph import IMAGE_SOURCES, blaming, build_graph
from patchface.nets.image_list import label_limits
from patchface.nets.schema import Message, copy_of


class FedGraph:
    """The graph of some layers, with each data layer's batch resized by `resize`."""

    def __init__(
        self,
        layers: Sequence[Message],
        seed: Shape,
        device: torch.device,
        resize: Callable[[int], int] = lambda batch: batch,
        *,
        training: bool,
    ) -> None:
        self.feeds: list[Feed] = []

        def image_shape(layer: Message) -> Shape:
            limits = label_limits(layers, layer.top[1]) if len(layer.top) > 1 else []
            own_seed = (*seed, len(self.feeds))
            self.feeds.append(Feed(layer, limits, own_seed, device, training=training))
            return self.feeds[-1].image_shape

        self.graph = build_graph([_resized(layer, resize) for layer in layers], image_shape)
        for node in self.graph.nodes:
            with blaming(node.layer):
                require(node.kind != "Input", "nothing feeds it while a solver runs")
        sources = [node.outputs[0] for node in self.graph.nodes if node.kind in IMAGE_SOURCES]
        self.sizes = [images.shape[0] for images in sources]
        # A layer of targets or labels must not be rounded, so only pictures are cast.
        self._are_pictures = [
            all(x.kind in ("Convolution", "Crop", "CropData") for x in self.graph.readers[images])
            for images in sources
        ]
        # The numbers that the log reports, in Caffe's order.
        scalars = (blob for blob in self.graph.outputs if prod(blob.shape) == 1)
        self.reported = sorted(scalars, key=lambda blob: blob.name)

    def batches(self, numbers: range, threads: int) -> Generator[list[Tensor]]:
        """What `tops` takes, for each of these batches, counted from the start of the stream."""
        with ExitStack() as stack:
            streams = []
            for feed, size in zip(self.feeds, self.sizes, strict=True):
                starts = range(numbers.start * size, numbers.stop * size, numbers.step * size)
                streams.append(stack.enter_context(closing(feed.batches(starts, size, threads))))
            for _ in numbers:
                yield [tensor for stream in streams for tensor in next(stream)]

    def tops(self, batch: Sequence[Tensor], dtype: torch.dtype) -> list[Tensor]:
        """The net's input."""
        parts = zip(self.feeds, batch[::2], batch[1::2], self._are_pictures, strict=True)
        return [
            top
            for feed, pixels, plan, is_picture in parts
            for top in feed.tops(pixels, plan, dtype if is_picture else torch.float32)
        ]


def _resized(original: Message, resize: Callable[[int], int]) -> Message:
    if original.type not in IMAGE_SOURCES:
        return original
    layer = copy_of(original)
    param = layer.image_data_param if layer.type == "ImageData" else layer.data_param
    param.batch_size = resize(param.batch_size)
    return layer
