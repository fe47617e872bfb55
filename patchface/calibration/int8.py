"""The precision at which a network is calibrated: int8, if a measured check allows it."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from patchface.engines.onnx.quantising import Ranges
from patchface.engines.onnx.ranges import Quantiser
from patchface.eval.agreement import agreement, drift
from patchface.faces.alignment import Template
from patchface.faces.images import ImageError
from patchface.faces.labelled import LabelledPhotos
from patchface.files.cache import digest
from patchface.files.errors import InputError
from patchface.files.parallel import in_order
from patchface.inference.embedding import embedded_rows, stacked
from patchface.inference.network import Network, Stages
from patchface.inference.runtime import Runtime

log = logging.getLogger(__name__)

_RANGE_FACES, _CHECKED_FACES, _EACH = 128, 1000, 10
_LEAST_GENUINE_PAIRS = 200
_SENSITIVITY_FACES = 16


def with_precisions(stages: Stages, faces: LabelledPhotos, runtime: Runtime) -> Stages:
    """The networks as a calibration on these faces records them."""
    split = divided(faces, stages[0][0].preprocessing.template) if runtime.offers("int8") else None

    def settled(network: Network) -> Network:
        if split:
            try:
                return quantised(network, *split, runtime)[0]
            except InputError as error:
                if runtime.precision == "int8":
                    raise InputError(f"{network.title} cannot run in int8. {error}") from None
                log.info("%s stays out of int8. %s", network.title, error)
        return network.calibrated_at(runtime.precision_for(network))

    return tuple(tuple(settled(x.calibrated_at(None)) for x in stage) for stage in stages)


def divided(faces: LabelledPhotos, template: Template) -> tuple[LabelledPhotos, LabelledPhotos]:
    """Some people's faces to set the ranges, and other people's to check the result."""

    def readable(indices: list[int]) -> Iterator[int]:
        for index in indices:
            with suppress(ImageError):
                faces.photos[index].crop(template)
                yield index

    by_person = defaultdict(list)
    for index, person in enumerate(faces.people.tolist()):
        by_person[person].append(index)
    # Those with a single photo come first, since they are of no use to the check.
    order = sorted(by_person, key=lambda x: (len(by_person[x]) > 1, digest(x)))
    ranging: list[int] = []
    checking: list[int] = []
    for number, person in enumerate(order):
        own = by_person[person][:_EACH]
        if len(ranging) < _RANGE_FACES and number < len(order) / 4:
            ranging += readable(own[: math.ceil(4 * _RANGE_FACES / len(order))])
        elif len(own) > 1 and len(checking) < _CHECKED_FACES:
            checking += readable(own)
    return faces[ranging], faces[checking]


def quantised(
    network: Network, ranging: LabelledPhotos, checking: LabelledPhotos, runtime: Runtime
) -> tuple[Network, Ranges]:
    counts = np.unique(checking.people, return_counts=True)[1]
    genuine = (counts * (counts - 1) // 2).sum()
    if not ranging.photos or len(counts) < 2 or genuine < _LEAST_GENUINE_PAIRS:
        raise InputError(f"Checking it takes faces for {_LEAST_GENUINE_PAIRS} genuine pairs.")
    preprocessing = network.preprocessing
    faces = preprocessing([photo.crop(preprocessing.template) for photo in ranging.photos])
    quantiser = Quantiser(network.to_onnx(), faces, runtime.cores)

    def embedded(variant: Network, precision: str) -> np.ndarray:
        chosen = replace(runtime, precision=precision)
        rows = embedded_rows([variant], checking.photos, chosen, mirror=False)
        return stacked(rows, len(checking.photos))

    exact = embedded(network, "fp32")
    for spared in _to_spare(network, quantiser, faces[:_SENSITIVITY_FACES], runtime):
        layers = quantiser.layers.keys() - spared
        candidate = network.in_int8(quantiser.quantised(layers))
        found = agreement(exact, embedded(candidate, "int8"), checking.people)
        if found.holds:
            but = f", but for {len(spared)} of {len(quantiser.layers)} layers" if spared else ""
            log.info("%s runs in int8%s: on %d faces, %s.", network.title, but, len(exact), found)
            return candidate, quantiser.ranges(layers)
    raise InputError(f"On {len(exact)} faces, {found}.")


def _to_spare(
    network: Network, quantiser: Quantiser, faces: np.ndarray, runtime: Runtime
) -> Iterator[set[str]]:
    """Layers to leave in fp32: none, and then more and more of those that do most harm alone."""
    yield set()

    def embedded(variant: Network, precision: str) -> np.ndarray:
        with replace(runtime, precision=precision, threads=1).open(variant) as net:
            return net(faces)

    def harm(layer: str) -> float:
        return drift(exact, embedded(network.in_int8(quantiser.quantised([layer])), "int8"))

    exact, layers = embedded(network, "fp32"), quantiser.layers
    harms = dict(zip(layers, in_order(harm, layers, runtime.cores), strict=True))
    ranked, count = sorted(harms, key=harms.__getitem__, reverse=True), 1
    while count <= len(ranked) / 3:
        yield set(ranked[:count])
        count *= 2
