"""A loaded model that answers whether two photos show one person."""

import logging
import threading
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from types import TracebackType
from typing import Literal, Self, TypeAlias

import numpy as np

from patchface.cascade import Cascade, load_cascade
from patchface.embedding import embed_with, features_of
from patchface.faces.images import as_bgr
from patchface.faces.locating import Choice, Finding
from patchface.faces.reader import FaceReader
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.model import Model
from patchface.runtime import Net, Runtime, open_net

log = logging.getLogger(__name__)

Image: TypeAlias = StrPath | np.ndarray
"""A photo's path, or its pixels as bytes of (height, width) or (height, width, 3 or 4)."""


@dataclass(frozen=True)
class Verdict:
    same: bool
    """Whether `score` is at or above `threshold`."""
    score: float
    threshold: float
    stage: int
    """The stage that decided, from 1."""

    def __str__(self) -> str:
        verdict, side = ("same", "at or above") if self.same else ("different", "below")
        comparison = f"{self.score:.4g} is {side} {self.threshold:.4g}"
        return f"{verdict}: the score {comparison} (stage {self.stage})"


class Verifier:
    """Safe to call from several threads. A net is loaded when a face first needs it."""

    def __init__(
        self, cascade: Cascade, runtime: Runtime, finding: Finding, channels: Literal["bgr", "rgb"]
    ) -> None:
        if channels not in ("bgr", "rgb"):
            raise InputError(f"The channels of arrays are bgr or rgb, not {channels!r}.")
        self._cascade, self._runtime, self._finding = cascade, runtime, finding
        self._channels, self._has_spoken = channels, False
        self._callers = min(runtime.cores, 2)  # a pair's two faces, side by side
        self._nets: dict[Path, Net] = {}
        self._open, self._opening = ExitStack(), threading.Lock()

    def embed(self, images: Iterable[Image]) -> np.ndarray:
        """(N, D): the features of every net of the model, side by side."""
        if isinstance(images, str | PathLike) or (
            isinstance(images, np.ndarray) and images.ndim < 4
        ):
            raise InputError("embed takes a list of images. Put a single one in brackets.")
        photos, reader = self._reader(list(images))
        if not photos:
            raise InputError("There is no image to embed.")
        return np.hstack(
            [self._run(net, photos, reader, mirror=False) for net in self._cascade.nets]
        )

    def verify(self, a: Image, b: Image) -> Verdict:
        return self.verify_pairs([(a, b)])[0]

    def verify_pairs(self, pairs: Iterable[tuple[Image, Image]]) -> list[Verdict]:
        """A later net runs only on the faces of unsettled pairs, and no net twice on one face."""
        cascade = self._cascade
        if not cascade.judges:
            raise InputError(
                f"{cascade.folder} has no threshold, so it gives no verdict. Fit one on people it "
                f"has not seen: patchface calibrate {cascade.folder} --data PEOPLE --out NEW"
            )
        if not self._has_spoken:
            caveats = filter(None, map(self._runtime.caveat, cascade.nets))
            for note in dict.fromkeys([*cascade.notes, *caveats]):
                log.warning("%s", note)
            self._has_spoken = True
        photos, reader = self._reader([image for a, b in pairs for image in (a, b)])
        waiting = dict(enumerate(zip(photos[::2], photos[1::2], strict=True)))
        verdicts: dict[int, Verdict] = {}
        known: dict[Path, list[np.ndarray]] = {photo: [] for photo in photos}
        for number, (nets, judge) in enumerate(zip(cascade.stages, cascade.judges, strict=True), 1):
            if not (faces := list(dict.fromkeys(x for pair in waiting.values() for x in pair))):
                break
            for net in nets:
                features = self._run(net, faces, reader, mirror=cascade.mirror)
                for face, feature in zip(faces, features, strict=True):
                    known[face].append(feature)
            # One face at a time, since a product's rounding can depend on the row that it is in.
            points = {x: judge.scorer.points(np.concatenate(known[x])[None]) for x in faces}
            for index, (a, b) in list(waiting.items()):
                score = judge.compare(points[a], points[b])
                if judge.gate.settles(score)[0]:
                    bound = float(judge.gate.bound_for(score)[0])
                    verdicts[index] = Verdict(
                        bool(score[0] >= bound), float(score[0]), bound, number
                    )
                    del waiting[index]
        return [verdicts[index] for index in range(len(photos) // 2)]

    def _reader(self, images: Sequence[Image]) -> tuple[list[Path], FaceReader]:
        """A name for each image, by which messages can speak of an array too."""
        names: dict[int, Path] = {}
        arrays, photos = {}, []
        for number, image in enumerate(images, 1):
            if isinstance(image, np.ndarray):
                photos.append(name := names.setdefault(id(image), Path(f"<image {number}>")))
                if name not in arrays:
                    arrays[name] = as_bgr(image, self._channels, name)
            elif isinstance(image, str | PathLike):
                photos.append(Path(image))
            else:
                raise InputError(
                    f"Image {number} is {type(image).__name__}, not a path or an array."
                )
        return photos, self._cascade.reader(photos, self._finding, self._runtime.cores, arrays)

    def _run(
        self, model: Model, photos: list[Path], reader: FaceReader, *, mirror: bool
    ) -> np.ndarray:
        with self._opening:
            if model.folder not in self._nets:
                opened = open_net(model, self._runtime, self._callers)
                self._nets[model.folder] = self._open.enter_context(opened)
            net = self._nets[model.folder]
        return features_of(embed_with(net, model, photos, reader, self._callers, mirror=mirror))

    def close(self) -> None:
        """Release the nets. They are loaded again if they are needed."""
        with self._opening:
            self._nets.clear()
            self._open.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        at: TracebackType | None,
    ) -> None:
        self.close()


def load(
    model: StrPath,
    *,
    face: Choice = "dominant",
    aligned: bool = False,
    channels: Literal["bgr", "rgb"] = "bgr",
    landmarks: StrPath | None = None,
    detector: StrPath | None = None,
    runtime: Runtime | None = None,
) -> Verifier:
    """Open a model folder. Arrays are taken as OpenCV gives them, unless `channels` is "rgb"."""
    finding = Finding(landmarks, detector, face, aligned)
    return Verifier(load_cascade(model), runtime or Runtime(), finding, channels)
