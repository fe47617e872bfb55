"""The lists that Caffe's ImageData layer reads, and whether their labels fit the net."""

import re
from pathlib import Path

from patchface.files.errors import InputError
from patchface.files.text import read_text
from patchface.nets.schema import Message

_LINE = re.compile(r"(.*\S) (-?\d{1,9})\s*")


def read_image_list(layer: Message) -> tuple[list[str], list[int]]:
    """The paths and labels of an ImageData layer.

    Caffe reads this file itself, and takes a tab or a blank line for part of a name, so only its
    own form is accepted.
    """
    param = layer.image_data_param
    source = Path(param.source)
    if not source.is_file():
        raise InputError(
            f"Layer {layer.name!r} reads {source}, which is not found from {Path.cwd()}. "
            "`make prepare` or `patchface prepare` writes such lists."
        )
    paths, labels = [], []
    for number, line in enumerate(read_text(source).removesuffix("\n").split("\n"), 1):
        if not (match := _LINE.fullmatch(line)):
            raise InputError(
                f"{source}, line {number}: Caffe needs a path, one space and a whole number, not "
                f"{line[:80]!r}. `patchface prepare` reads other lists and writes this form."
            )
        paths.append(param.root_folder + match[1])
        labels.append(int(match[2]))
    return paths, labels


def label_limits(layers: list[Message], label: str) -> list[tuple[str, int, int | None]]:
    """For each classifier that learns from the blob `label`: its name, size and ignored label."""
    limits = []
    for index, loss in enumerate(layers):
        if loss.type != "SoftmaxWithLoss" or loss.bottom[1:2] != [label]:
            continue
        makers = (x for x in layers[:index] if loss.bottom[0] in x.top)
        if maker := next(makers, None):
            size = maker.inner_product_param.num_output or maker.convolution_param.num_output
            ignores = loss.loss_param.HasField("ignore_label")
            limits.append((maker.name, size, loss.loss_param.ignore_label if ignores else None))
    return [limit for limit in limits if limit[1]]


def check_labels(layers: list[Message]) -> None:
    """Refuse labels that Caffe would use, without a word, to read outside its arrays."""
    for layer in layers:
        if layer.type != "ImageData" or len(layer.top) < 2:
            continue
        _, labels = read_image_list(layer)
        for name, size, ignored in label_limits(layers, layer.top[1]):
            for number, label in enumerate(labels, 1):
                if not 0 <= label < size and label != ignored:
                    raise InputError(
                        f"{layer.image_data_param.source}, line {number}: label {label} is outside "
                        f"0 to {size - 1}, the outputs of {name!r}. Generate the net with --data."
                    )
