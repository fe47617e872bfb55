"""The precision at which a net is calibrated: int8, if a measured check allows it."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from patchface.embedding import embed_photos, features_of
from patchface.engines.onnx.quantising import Quantiser
from patchface.engines.onnx.runtime import has
from patchface.eval.agreement import agreement, drift
from patchface.faces.alignment import Template
from patchface.faces.images import PhotoError
from patchface.faces.reader import FaceReader
from patchface.files.cache import digest
from patchface.files.errors import InputError
from patchface.files.parallel import in_order
from patchface.model import Model
from patchface.runtime import Runtime, open_net

log = logging.getLogger(__name__)

_RANGE_FACES, _CHECKED_FACES, _EACH = 128, 1000, 10
_LEAST_GENUINE_PAIRS = 200
_SENSITIVITY_FACES = 16


@dataclass(frozen=True)
class Trial:
    """Some people's faces set the ranges, and other people's check the result."""

    reader: FaceReader
    ranging: list[Path]
    checking: list[Path]
    people: np.ndarray
    """Those in `checking`."""

    @classmethod
    def of(
        cls, photos: Sequence[Path], people: Sequence[str], reader: FaceReader, template: Template
    ) -> "Trial":
        by_person = defaultdict(list)
        for photo, person in zip(photos, people, strict=True):
            by_person[person].append(photo)
        # Those with a single photo come first, since they are of no use to the check.
        order = sorted(by_person, key=lambda x: (len(by_person[x]) > 1, digest(x)))
        ranging: list[Path] = []
        checked: dict[Path, str] = {}
        for number, person in enumerate(order):
            own = by_person[person][:_EACH]
            if len(ranging) < _RANGE_FACES and number < len(order) / 4:
                ranging += _readable(
                    own[: math.ceil(4 * _RANGE_FACES / len(order))], reader, template
                )
            elif len(own) > 1 and len(checked) < _CHECKED_FACES:
                checked |= dict.fromkeys(_readable(own, reader, template), person)
        return cls(reader, ranging, list(checked), np.array(list(checked.values())))

    @property
    def is_enough(self) -> bool:
        counts = np.unique(self.people, return_counts=True)[1]
        genuine = (counts * (counts - 1) // 2).sum()
        return bool(self.ranging) and len(counts) > 1 and genuine >= _LEAST_GENUINE_PAIRS


def _readable(photos: list[Path], reader: FaceReader, template: Template) -> Iterator[Path]:
    for photo in photos:
        try:
            reader(photo, template)
        except PhotoError:
            continue
        yield photo


def at_its_precision(
    nets: Sequence[Model],
    photos: Sequence[Path],
    people: Sequence[str],
    reader: FaceReader,
    runtime: Runtime,
) -> list[Model]:
    """The nets as a calibration on these faces records them."""
    bare = [net.calibrated_at(None) for net in nets]
    demanded = runtime.precision == "int8"
    found: list[Model | None] = [None] * len(bare)
    if demanded or (runtime.precision == "auto" and runtime.engine == "openvino" and has("int8")):
        trial = Trial.of(photos, people, reader, bare[0].preprocessing.template)
        for index, net in enumerate(bare):
            try:
                found[index] = _quantised(net, trial, runtime)
            except InputError as error:
                if demanded:
                    raise InputError(f"{net.title} cannot run in int8. {error}") from None
                log.info("%s stays out of int8. %s", net.title, error)
    return [
        x or net.calibrated_at(runtime.settled(net).precision)
        for x, net in zip(found, bare, strict=True)
    ]


def _quantised(net: Model, trial: Trial, runtime: Runtime) -> Model:
    if not trial.is_enough:
        raise InputError(f"Checking it takes faces for {_LEAST_GENUINE_PAIRS} genuine pairs.")
    faces = net.preprocessing([trial.reader(x, net.preprocessing.template) for x in trial.ranging])
    quantiser = Quantiser(net.to_onnx(), faces, runtime.cores)

    def embedded(model: Model, precision: str) -> np.ndarray:
        chosen = replace(runtime, precision=precision)
        return features_of(embed_photos(model, trial.checking, trial.reader, chosen, mirror=False))

    exact = embedded(net, "fp32")
    for spared in _to_spare(net, quantiser, faces[:_SENSITIVITY_FACES], runtime):
        candidate = net.in_int8(quantiser.quantised(quantiser.layers.keys() - spared))
        found = agreement(exact, embedded(candidate, "int8"), trial.people)
        if found.holds:
            but = f", but for {len(spared)} of {len(quantiser.layers)} layers" * bool(spared)
            log.info("%s runs in int8%s: on %d faces, %s.", net.title, but, len(exact), found)
            return candidate
    raise InputError(f"On {len(exact)} faces, {found}.")


def _to_spare(
    net: Model, quantiser: Quantiser, faces: np.ndarray, runtime: Runtime
) -> Iterator[set[str]]:
    """Layers to leave in fp32: none, and then more and more of those that do most harm alone."""
    yield set()

    def embedded(model: Model, precision: str) -> np.ndarray:
        with open_net(model, replace(runtime, precision=precision, threads=1)) as opened:
            return opened(faces)

    def harm(layer: str) -> float:
        return drift(exact, embedded(net.in_int8(quantiser.quantised([layer])), "int8"))

    exact = embedded(net, "fp32")
    harms = dict(
        zip(quantiser.layers, in_order(harm, quantiser.layers, runtime.cores), strict=True)
    )
    ranked, count = sorted(harms, key=harms.__getitem__, reverse=True), 1
    while count <= len(ranked) / 3:
        yield set(ranked[:count])
        count *= 2
