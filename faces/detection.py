"""Searching a picture for its faces, and choosing the one that it is about."""

from collections.abc import Iterator
from typing import Literal

import cv2
import numpy as np

from patchface.faces.face import Face
from patchface.faces.images import ImageError, NoFaceError
from patchface.faces.yunet import Detector
from patchface.files.naming import argument

Choice = Literal["dominant", "main", "central", "largest"]
"""`dominant`: the face that clearly stands out by its size and place, and an error if none does.
`central`: the one nearest the centre, as benchmarks define their subject.
`main`: the same, among the faces at least half as large as the largest."""

SEARCH_SIDES = (480, 240, 1280)
"""YuNet sees faces of about 10 to 300 pixels, so a picture is searched at these longer sides."""
BEST_FACE_SIDE = 120

_DOMINANCE = 2.0
_SURELY_UPRIGHT, _FIT_TO_TURN, _CLEARLY_SURER = 0.92, 0.8, 0.005


def detect_faces(image: np.ndarray, detector: Detector) -> list[Face]:
    """Every face, the most prominent first."""
    found: list[Face] = []
    for turns, zoom, faces in _searches(image, detector, may_turn=True):
        for face in faces:
            face = _finished(face, image, turns, zoom, detector)
            if not any(_are_one(face, earlier) for earlier in found):
                found.append(face)
    return sorted(found, key=lambda face: -_prominence(face, image))


def find_face(image: np.ndarray, detector: Detector, choice: Choice, *, may_turn: bool) -> Face:
    """One face. The search stops at the first size that shows any."""
    for turns, zoom, faces in _searches(image, detector, may_turn=may_turn):
        face = choose_face(faces, np.rot90(image, turns), choice)
        return _finished(face, image, turns, zoom, detector)
    raise NoFaceError("no face was found in it")


def choose_face(faces: list[Face], image: np.ndarray, choice: Choice) -> Face:
    largest = max(faces, key=lambda face: face.side)
    if choice == "largest":
        return largest
    if choice == "dominant":
        best, *others = sorted(faces, key=lambda face: -_prominence(face, image))
        if others and _prominence(best, image) < _DOMINANCE * _prominence(others[0], image):
            raise ImageError(
                f"it has {len(faces)} faces and none stands out. Crop it, or choose one with "
                f"{argument('face', 'central')} or {argument('face', 'largest')}"
            )
        return best
    if choice == "main":
        faces = [face for face in faces if face.side >= largest.side / 2]
    return min(faces, key=lambda face: _off_centre(face, image))


def _searches(
    image: np.ndarray, detector: Detector, *, may_turn: bool
) -> Iterator[tuple[int, float, list[Face]]]:
    """For each size that shows faces: the picture's quarter turns, the zoom, and the faces.

    The faces are in the pixels of the turned picture. The first that are seen settle the way up.
    """
    longer, turns = max(image.shape[:2]), 0
    for zoom in dict.fromkeys(min(side, longer) / longer for side in SEARCH_SIDES):
        small = _zoomed(image, zoom)
        if may_turn:
            turns, faces = _upright(small, detector)
        else:
            faces = detector(np.rot90(small, turns))
        if faces:
            may_turn = False
            yield turns, zoom, [face.mapped(zoom) for face in faces]


def _upright(image: np.ndarray, detector: Detector) -> tuple[int, list[Face]]:
    """The quarter turns that set a picture upright, and its faces then.

    YuNet also finds faces that lie on their side, with senseless landmarks, and models give all
    such faces nearly one embedding. It is less sure of them, which tells the way up.
    """

    def confidence(turns: int) -> float:
        return max((face.score for face in found[turns]), default=0)

    found = {0: detector(image)}
    if confidence(0) >= _SURELY_UPRIGHT:
        return 0, found[0]
    found |= {turns: detector(np.rot90(image, turns)) for turns in (1, 2, 3)}
    best = max(found, key=confidence)
    is_clear = confidence(best) >= max(confidence(0) + _CLEARLY_SURER, _FIT_TO_TURN)
    return (best, found[best]) if is_clear else (0, found[0])


def _finished(face: Face, image: np.ndarray, turns: int, zoom: float, detector: Detector) -> Face:
    turned = np.rot90(image, turns)
    if zoom < 1:
        face = _refined(face, turned, detector)
    return face.turned_back(turned, turns) if turns else face


def _refined(face: Face, image: np.ndarray, detector: Detector) -> Face:
    """A face found in a shrunken picture, found again at the size that gives good landmarks."""
    corner = np.maximum(face.centre - face.side, 0).astype(int)
    right, bottom = (face.centre + face.side).astype(int)
    zoom = min(1, BEST_FACE_SIDE / face.side)
    region = _zoomed(image[corner[1] : bottom, corner[0] : right], zoom)
    again = (x.mapped(zoom, corner) for x in detector(region))
    return max((x for x in again if _are_one(x, face)), key=lambda x: x.score, default=face)


def _are_one(face: Face, other: Face) -> bool:
    return bool(np.linalg.norm(face.centre - other.centre) < other.side / 3)


def _zoomed(image: np.ndarray, zoom: float) -> np.ndarray:
    if min(image.shape[:2]) * zoom < 1:
        return image[:0]
    if zoom < 1:
        return cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    return image


def _off_centre(face: Face, image: np.ndarray) -> float:
    middle = np.array(image.shape[1::-1]) / 2
    return float(np.linalg.norm(face.centre - middle) / middle.max())


def _prominence(face: Face, image: np.ndarray) -> float:
    return face.score * face.side**2 * np.exp(-1.5 * _off_centre(face, image) ** 2)
