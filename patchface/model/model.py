"""A model: one or more stages of networks and, once calibrated, their scorers and thresholds."""

import logging
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, overload

import numpy as np

from patchface.eval.scoring.cascade import CalibratedScorer, Decisions
from patchface.eval.scoring.scorers import Scorer
from patchface.faces.detection import detect_faces
from patchface.faces.face import Face
from patchface.faces.reader import FaceFinder, Image, Photo
from patchface.files.cache import digest
from patchface.files.errors import InputError
from patchface.files.naming import argument, command
from patchface.inference.embedding import Embedder, stacked
from patchface.inference.network import Network, Stages, label_of
from patchface.inference.runtime import Runtime
from patchface.model.verdict import Verdict

log = logging.getLogger(__name__)


_POOR = (
    "The faces are too poor for this model: blurred, dark, tiny or covered faces of strangers "
    "score as high. A better photo of either may settle it."
)
_FEW_PHOTOS = 16
"""So many keep their crops between stages. More are decoded again, so that memory stays flat."""


@dataclass(eq=False, repr=False)
class Model:
    """Safe to call from several threads. It can be passed wherever a model folder is wanted."""

    folder: Path
    stages: Stages
    """Each stage scores the features of its own networks and of all earlier ones."""
    runtime: Runtime
    finder: FaceFinder = field(default_factory=lambda: FaceFinder(face="dominant"))
    scorers: tuple[CalibratedScorer, ...] = ()
    """One for each stage, once calibrated."""
    without_first: tuple[Scorer, ...] = ()
    """For each later stage, a scorer of its features less the first stage's, for Table I."""
    mirror: bool = False
    """Each network's features are followed by those of the mirror image."""
    calibration: Mapping[str, Any] = field(default_factory=dict)
    """What it was calibrated on and for, as reports state it."""
    calibration_photos: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    """Digests of the photos that it was calibrated on."""

    def __post_init__(self) -> None:
        self._embedder = Embedder(self.runtime, callers=2)  # a pair's two faces, side by side
        self._has_warned = False

    def detect(self, image: Image) -> list[Face]:
        """Every face in the picture, the most prominent first."""
        pixels = self.finder.photo(image).read()
        return [replace(face, image=pixels) for face in detect_faces(pixels, self.finder.yunet)]

    def embed(
        self, images: Iterable[Image], *, missing: Literal["error", "nan"] = "error"
    ) -> np.ndarray:
        """(N, D): all that `compare` needs of each image's face.

        An image without a usable face is an error or, with `missing="nan"`, a row of NaN.
        """
        is_one_array = isinstance(images, np.ndarray) and images.ndim < 4
        is_one_file = isinstance(images, str | bytes | PathLike) or hasattr(images, "read")
        if is_one_array or is_one_file or not isinstance(images, Iterable):
            raise InputError("embed takes a list of images. Put a single one in brackets.")
        photos = self.photos(images, optional=_is_optional(missing, "nan"))
        rows = self._embedder.rows(self.networks, photos, mirror=self.mirror)
        features = stacked(rows, len(photos))
        if not features.size:
            width = self._embedder.width(self.networks) * (1 + self.mirror)
            return np.full((len(photos), width), np.nan, np.float32)
        return features

    def embed_every_face(self, image: Image) -> tuple[list[Face], np.ndarray]:
        """Every face in the picture, and their (N, D) embeddings."""
        (photo,) = self.photos([image])
        return self._embedder.every_face(self.networks, photo, mirror=self.mirror)

    def compare(self, a: np.ndarray, b: np.ndarray) -> Verdict:
        """The verdict for two rows of `embed`, which is the one that `verify` gives."""
        self.prepare_verdicts()
        rows = np.vstack([self.checked(a), self.checked(b)])
        if len(rows) != 2:
            raise InputError(
                f"This compares two rows, and the shapes are {np.shape(a)} and {np.shape(b)}."
            )
        features, decisions = dict(enumerate(rows)), Decisions.open(1)
        waiting = np.arange(1)
        for stage in range(len(self.stages)):
            waiting = self._settle(decisions, waiting, stage, [(0, 1)], features)
        return _verdict(decisions, 0)

    def verify(self, a: Image, b: Image) -> Verdict:
        return self.verify_pairs([(a, b)])[0]

    @overload
    def verify_pairs(self, pairs: Iterable[tuple[Image, Image]]) -> list[Verdict]: ...

    @overload
    def verify_pairs(
        self, pairs: Iterable[tuple[Image, Image]], *, missing: Literal["error", "none"]
    ) -> Sequence[Verdict | None]: ...

    def verify_pairs(
        self, pairs: Iterable[tuple[Image, Image]], *, missing: Literal["error", "none"] = "error"
    ) -> Sequence[Verdict | None]:
        """A later stage runs only on the faces of unsettled pairs, and no network twice on a face.

        A pair without two usable faces is an error or, with `missing="none"`, has None.
        """
        self.prepare_verdicts()
        images = (image for a, b in pairs for image in (a, b))
        photos = self.photos(images, optional=_is_optional(missing, "none"))
        sides = list(zip(photos[::2], photos[1::2], strict=True))
        features = {photo: np.empty(0, np.float32) for photo in photos}
        decisions, waiting = Decisions.open(len(sides)), np.arange(len(sides))
        for stage, networks in enumerate(self.stages):
            if not (wanted := list(dict.fromkeys(x for pair in waiting for x in sides[pair]))):
                break
            keep = len(wanted) <= _FEW_PHOTOS
            rows = self._embedder.rows(networks, wanted, mirror=self.mirror, keep=keep)
            for photo, row in zip(wanted, rows, strict=True):
                if row is None:
                    del features[photo]
                else:
                    features[photo] = np.concatenate([features[photo], row])
            waiting = np.array([n for n in waiting if features.keys() >= set(sides[n])], int)
            waiting = self._settle(decisions, waiting, stage, sides, features)
        return [
            _verdict(decisions, n) if decisions.stage[n] >= 0 else None for n in range(len(sides))
        ]

    def photos(self, images: Iterable[Image], *, optional: bool = False) -> list[Photo]:
        """The images, each with what this model's options say of its face."""
        for_patches = any(network.preprocessing.patch for network in self.networks)
        photos = self.finder.photos(images, for_patches=for_patches)
        for photo in photos:
            photo.optional = optional
        return photos

    @property
    def networks(self) -> list[Network]:
        return [network for stage in self.stages for network in stage]

    @property
    def label(self) -> str:
        return label_of(self.folder)

    @property
    def digest(self) -> str:
        """Of everything that decides its features, apart from mirroring and precision."""
        return digest([network.digest for network in self.networks])

    @property
    def precision(self) -> str:
        return ", ".join(dict.fromkeys(map(self.runtime.precision_for, self.networks)))

    @property
    def notes(self) -> list[str]:
        """What every report on this model must say."""
        return list(dict.fromkeys(network.note for network in self.networks if network.note))

    @property
    def caveats(self) -> list[str]:
        """What must be said wherever its thresholds are used."""
        return list(dict.fromkeys(filter(None, map(self.runtime.caveat, self.networks))))

    def close(self) -> None:
        """Release the networks. They are loaded again if they are needed."""
        self._embedder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"<Model {self.folder}>"

    @property
    def missing_guard(self) -> str | None:
        """If it has thresholds and no guard, what must be said."""
        if all(stage.guard for stage in self.scorers):
            return None
        far, folder = self.calibration.get("false_accept_rate"), shlex.quote(str(self.folder))
        options = [
            f"--scorer {self.scorers[-1].scorer.name}",
            "--mirror" if self.mirror else "--no-mirror",
        ]
        options += [f"--far {far}"] if far else []
        options += [f"--loss {loss}"] if (loss := self.calibration.get("loss")) else []
        return (
            f"{self.folder} was calibrated by version 0.2.0, without a guard against poor photos, "
            "so it gives no verdict. Calibrate it again on people whom it has not seen: "
            f"patchface calibrate {folder} --data PEOPLE {' '.join(options)} --out {folder}"
        )

    def _settle[K](
        self,
        decisions: Decisions,
        waiting: np.ndarray,
        stage: int,
        sides: Sequence[tuple[K, K]],
        features: Mapping[K, np.ndarray],
    ) -> np.ndarray:
        """One stage's decisions. Each face and pair is computed alone, so no batch changes it."""
        scorer, pairs = self.scorers[stage], [sides[n] for n in waiting]
        point = cache(lambda face: scorer.point(features[face]))
        scores = np.array([scorer.compare(point(a), point(b))[0] for a, b in pairs])
        bars = np.full(len(pairs), -np.inf)
        if guard := scorer.guard:
            guard_point = cache(lambda face: guard.points(features[face][None]))
            for n in np.flatnonzero(scores >= scorer.thresholds.accept):
                bars[n] = guard.compare(*map(guard_point, pairs[n]))[0]
        return decisions.settle(waiting, scores, stage, scorer.thresholds, bars)

    def prepare_verdicts(self) -> None:
        """Refuse if it can give none, and say once what must be said of them."""
        if not self.scorers:
            raise InputError(
                f"{self.folder} has no threshold, so it gives no verdict. Fit one with "
                f"{command('calibrate')}, on people whom it has not seen."
            )
        if refusal := self.missing_guard:
            raise InputError(refusal)
        if not self._has_warned:
            self._has_warned = True
            for warning in (*self.notes, *self.caveats):
                log.warning("%s", warning)

    def checked(self, embeddings: np.ndarray) -> np.ndarray:
        """Rows of `embed`, or one of them, as (N, D) in float32. Anything else is refused."""
        rows, last = np.atleast_2d(embeddings), self.scorers[-1]
        if rows.shape[1:] != (last.width,):
            raise InputError(
                f"{self.folder} compares rows of {last.width} features, as its `embed` gives them, "
                f"and this has the shape {np.shape(embeddings)}."
            )
        if not np.isfinite(rows).all():
            raise InputError("An embedding is NaN, as for an image in which no face was found.")
        rows = rows.astype(np.float32, copy=False)
        if last.guard and last.guard.directions.are_normalised(rows):
            raise InputError(
                "An embedding has been scaled to length 1. Compare rows as `embed` gives them, "
                "since the length is a sign of a poor photo."
            )
        return rows


def _is_optional(missing: str, lenient: str) -> bool:
    if missing not in ("error", lenient):
        raise InputError(f"{argument('missing')} is 'error' or {lenient!r}, not {missing!r}.")
    return missing == lenient


def _verdict(decisions: Decisions, pair: int) -> Verdict:
    score, threshold = float(decisions.scores[pair]), float(decisions.thresholds[pair])
    stage = int(decisions.stage[pair]) + 1
    if decisions.unsure[pair]:
        return Verdict("unsure", score, threshold, stage, _POOR)
    return Verdict("same" if score >= threshold else "different", score, threshold, stage)
