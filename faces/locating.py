"""Finding the one face that a photo is about: with the detector, or from given landmarks."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal, Protocol, get_args

import cv2
import numpy as np

from patchface.faces.alignment import Template
from patchface.faces.detector import Detection, Detector, detector_file
from patchface.faces.images import PhotoError
from patchface.faces.landmarks import landmarks_of
from patchface.files import StrPath
from patchface.files.cache import file_digest
from patchface.files.errors import InputError

Choice = Literal["dominant", "main", "central", "largest"]
"""`central`: the face nearest the centre, as benchmarks define their subject.
`main`: the same, among the faces at least half as large as the largest.
`dominant`: the one that clearly stands out by its size and place, and an error if none does."""

Box = tuple[float, float, float]
"""The x and y of a face's centre, and its side, as the Viola–Jones detector gives them."""

_DOMINANCE = 2.0
_LFW_MARGIN = 2.2
"""LFW's photos are such boxes, enlarged this many times."""

_SEARCH_SIDES = (480, 240, 1280)
"""YuNet sees faces of about 10 to 300 pixels, so a photo is searched at these longer sides."""
_BEST_FACE_SIDE = 120
_SURELY_UPRIGHT, _FIT_TO_TURN, _CLEARLY_SURER = 0.92, 0.8, 0.005

_CENTRED_PORTRAIT = np.array([(104, 113), (147, 113), (126, 138), (108, 158), (145, 157)]) / 250
"""Where landmarks lie in LFW's photos on average, as fractions of the side."""


class NoFaceError(PhotoError):
    """The photo is sound, but nothing says where its face is."""


@dataclass(frozen=True)
class Finding:
    """How to find the face in each photo."""

    landmarks: StrPath | None = None
    detector: StrPath | None = None
    choice: Choice = "main"
    aligned: bool = False
    """The images are aligned faces already."""
    default_crop: bool = False
    """Take the middle of a photo in which no face is found."""
    realign_from: Template | None = None
    """The images are aligned to this template, and are warped to any other that is asked for."""
    boxes: Mapping[Path, Box] = field(default_factory=dict)
    """Where the detector is to look in these photos."""

    def __post_init__(self) -> None:
        if self.choice not in get_args(Choice):
            raise InputError(f"--face is one of: {', '.join(get_args(Choice))}.")


class Locator(Protocol):
    description: str

    def key(self, photo: Path) -> object:
        """Whatever decides the landmarks, apart from the photo's content."""

    def locate(self, photo: Path, image: np.ndarray) -> np.ndarray:
        """The (5, 2) landmarks, or NoFaceError."""


def open_locator(photos: Sequence[Path], finding: Finding, threads: int) -> Locator:
    if finding.landmarks:
        return GivenLandmarks(Path(finding.landmarks), photos)
    path = detector_file(finding.detector).resolve()
    # A published benchmark's photos are upright.
    may_turn = not (finding.default_crop and finding.choice == "central")
    return _detecting(path, path.stat().st_mtime_ns, finding.choice, threads, may_turn)


@lru_cache(maxsize=4)
def _detecting(
    path: Path, _written_at: int, choice: Choice, threads: int, may_turn: bool
) -> Locator:
    """Kept, so that a program that verifies pair after pair compiles the detector once."""
    return DetectedLandmarks(path, choice, threads, may_turn)


def default_landmarks(image: np.ndarray) -> np.ndarray:
    """Those of a centred portrait, for a benchmark that may not drop a photo."""
    height, width = image.shape[:2]
    return (_CENTRED_PORTRAIT - 0.5) * min(height, width) + (width / 2, height / 2)


def portrait(image: np.ndarray, box: Box) -> np.ndarray:
    """A box's surroundings, framed as LFW frames its photos."""
    x, y, side = box
    size = max(round(_LFW_MARGIN * side), 1)
    shift = np.array([[1, 0, round(size / 2 - x)], [0, 1, round(size / 2 - y)]], float)
    return cv2.warpAffine(image, shift, (size, size), flags=cv2.INTER_NEAREST)


def is_in_box(landmarks: np.ndarray, framed: np.ndarray) -> bool:
    """Whether a face found in a `portrait` is the one that it was cut for, and no bystander's."""
    return bool(np.abs(landmarks.mean(axis=0) / len(framed) - 0.5).max() < 0.5 / _LFW_MARGIN)


class GivenLandmarks:
    def __init__(self, path: Path, photos: Sequence[Path]) -> None:
        self.description = f"landmarks from {path.name}"
        self._landmarks = landmarks_of(photos, path)

    def key(self, photo: Path) -> object:
        return self._landmarks[photo].tolist() if photo in self._landmarks else None

    def locate(self, photo: Path, image: np.ndarray) -> np.ndarray:
        if photo not in self._landmarks:
            raise NoFaceError(photo, "the landmarks file has no line for it")
        landmarks = self._landmarks[photo]
        x, y = landmarks.mean(axis=0)
        if not (0 <= x < image.shape[1] and 0 <= y < image.shape[0]):
            raise NoFaceError(photo, "its landmarks lie outside it")
        if np.ptp(landmarks, axis=0).max() < 2:
            raise NoFaceError(photo, "its landmarks are all one point; they must be in pixels")
        return landmarks


class DetectedLandmarks:
    def __init__(self, path: Path, choice: Choice, threads: int, may_turn: bool = True) -> None:
        self._may_turn = may_turn
        self.description = f"the {choice} face found by {path.name}"
        self._path, self._choice, self._threads = path, choice, threads
        self._key = (file_digest(path), choice, may_turn, _SEARCH_SIDES, _BEST_FACE_SIDE)
        self._detector: Detector | None = None
        self._loading = threading.Lock()

    def key(self, photo: Path) -> object:
        return self._key

    def locate(self, photo: Path, image: np.ndarray) -> np.ndarray:
        longer = max(image.shape[:2])
        for side in dict.fromkeys(min(side, longer) for side in _SEARCH_SIDES):
            small = _zoomed(image, side / longer)
            turns, faces = self._upright(small)
            if faces:
                turned = np.rot90(image, turns)
                faces = [face.mapped(side / longer) for face in faces]
                face = choose_face(faces, turned, self._choice, photo)
                landmarks = (face if side == longer else self._refined(face, turned)).landmarks
                for done in range(turns):  # back, a quarter turn at a time
                    height = turned.shape[done % 2]
                    landmarks = np.column_stack([height - 1 - landmarks[:, 1], landmarks[:, 0]])
                return landmarks
        raise NoFaceError(photo, "no face was found in it")

    def _upright(self, image: np.ndarray) -> tuple[int, list[Detection]]:
        """The quarter turns that set a photo upright, and its faces then.

        YuNet also finds faces that lie on their side, with senseless landmarks, and models give all
        such faces nearly one embedding. It is less sure of them, which tells the way up.
        """

        def confidence(faces: list[Detection]) -> float:
            return max((face.score for face in faces), default=0)

        found = {0: self._detect(image)}
        if not self._may_turn or confidence(found[0]) >= _SURELY_UPRIGHT:
            return 0, found[0]
        found |= {turns: self._detect(np.rot90(image, turns)) for turns in (1, 2, 3)}
        best = max(found, key=lambda turns: confidence(found[turns]))
        clear = confidence(found[best]) >= max(confidence(found[0]) + _CLEARLY_SURER, _FIT_TO_TURN)
        return (best, found[best]) if clear else (0, found[0])

    def _refined(self, face: Detection, image: np.ndarray) -> Detection:
        """A face found in a shrunken photo, found again at the size that gives good landmarks."""
        corner = np.maximum(face.centre - face.side, 0).astype(int)
        right, bottom = (face.centre + face.side).astype(int)
        region = image[corner[1] : bottom, corner[0] : right]
        if not region.size:
            return face
        zoom = min(1, _BEST_FACE_SIDE / face.side)
        again = [x.mapped(zoom, corner) for x in self._detect(_zoomed(region, zoom))]
        near = [x for x in again if np.linalg.norm(x.centre - face.centre) < face.side / 3]
        return max(near, key=lambda x: x.score, default=face)

    def _detect(self, image: np.ndarray) -> list[Detection]:
        with self._loading:  # only now, so that a job served from a cache never loads it
            self._detector = self._detector or Detector(self._path, self._threads)
        return self._detector(image) if image.size else []


def _zoomed(image: np.ndarray, zoom: float) -> np.ndarray:
    if min(image.shape[:2]) * zoom < 1:
        return image[:0]
    if zoom < 1:
        return cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    return image


def choose_face(
    faces: list[Detection], image: np.ndarray, choice: Choice, photo: Path
) -> Detection:
    middle = np.array(image.shape[1::-1]) / 2

    def off_centre(face: Detection) -> float:
        return float(np.linalg.norm(face.centre - middle) / middle.max())

    def prominence(face: Detection) -> float:
        return face.score * face.side**2 * np.exp(-1.5 * off_centre(face) ** 2)

    largest = max(faces, key=lambda face: face.side)
    if choice == "largest":
        return largest
    if choice == "dominant":
        best, *others = sorted(faces, key=prominence, reverse=True)
        if others and prominence(best) < _DOMINANCE * prominence(others[0]):
            raise PhotoError(
                photo,
                f"it has {len(faces)} faces and none stands out. Crop it, or choose one with "
                "--face central or --face largest",
            )
        return best
    return min(
        (x for x in faces if choice == "central" or x.side >= largest.side / 2), key=off_centre
    )
