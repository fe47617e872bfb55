"""A second look at what the detector has found: is it a face, and which way up?

YuNet fires on some food and foliage. It also finds faces that are rolled, but gives them the
landmarks of an upright face. It is sure only of a real face, upright, and of a size that suits it;
so each doubtful hit is shown to it again in that way, and mirrored.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from patchface.faces.face import Face
from patchface.faces.yunet import Detector

_MIN_SCORE, _MIN_SCORE_AGAIN = 0.8, 0.7
"""Most faces in masks reach the first, and things that merely resemble faces do not. The second
will do for an upright face that reached the first at first sight."""
_SURE, _NEARLY_UPRIGHT = 0.92, 0.9
"""YuNet gives the first only within some 25° of upright, and the second within some 40°."""
_SURE_ROLL, _SURE_SIDE = 5, 48
_SLIGHT_ROLL, _SETTLED_ROLL = 12, 2.5
_ROLL_GAIN = 2
"""YuNet's landmarks show only a third to a half of a face's roll."""
_ROLLS = range(0, 360, 30)
_UPRIGHT_BONUS = 0.02
_STEPS = 4
_SWEEP, _CLOSE = (56, 96), (72, 128)
"""The sides of a face and of its tile, in a search for the roll and in a close look."""
_MIRRORED = [1, 0, 2, 4, 3]


@dataclass(frozen=True)
class _Look:
    face: Face
    """In the picture's pixels, but with the width and height that it has when upright."""
    roll: float
    """By which the picture was turned for this look."""

    @property
    def tilt(self) -> float:
        """The roll that is left."""
        return (self.face.roll - self.roll + 180) % 360 - 180

    @property
    def merit(self) -> float:
        is_upright = math.cos(math.radians(self.roll)) > 0.7
        return self.face.score - abs(self.tilt) / 500 + _UPRIGHT_BONUS * is_upright


def confirmed(hit: Face, image: np.ndarray, detector: Detector) -> Face | None:
    """The face with its true landmarks, or None if it is no face."""
    is_large = hit.side >= _SURE_SIDE
    if is_large and hit.score >= _SURE and abs(hit.roll) <= _SURE_ROLL:
        return hit
    viewer = _Viewer(hit, image, detector)
    looks = viewer.settle(hit, round(hit.roll / 90) * 90) if hit.score >= _MIN_SCORE else []
    if not any(look.face.score >= _NEARLY_UPRIGHT for look in looks) and (start := viewer.sweep()):
        looks += viewer.settle(start.face, start.roll)
    best = max(looks, key=lambda look: look.merit, default=None)
    if best is None:
        return None
    is_seen_twice = hit.score >= _MIN_SCORE and abs(best.face.roll) <= _SLIGHT_ROLL
    if best.face.score < (_MIN_SCORE_AGAIN if is_seen_twice else _MIN_SCORE):
        return None
    if is_large and is_seen_twice and abs(hit.roll) <= _SLIGHT_ROLL:
        return hit
    face = best.face
    is_sideways = round(face.roll / 90) % 2
    size = face.size[::-1] if is_sideways else face.size
    return Face.around(face.centre, size, face.landmarks, face.score)


class _Viewer:
    """Shows the detector the surroundings of one hit, turned and zoomed, several views at once."""

    def __init__(self, hit: Face, image: np.ndarray, detector: Detector) -> None:
        self._hit, self._detector = hit, detector
        self._region, self._zoom, self._corner = hit.surroundings(image, 1.6, _CLOSE[0])

    def sweep(self) -> _Look | None:
        """The best of all rolls. A face is also seen from the rolls beside its own."""
        faces = self._seen(self._hit, [(roll, False) for roll in _ROLLS], *_SWEEP)
        scores = np.array([face.score if face else 0 for face in faces])
        beside = np.maximum(scores, 0.7)
        best = int(np.argmax(scores + (np.roll(beside, 1) + np.roll(beside, -1)) / 2))
        return _Look(face, _ROLLS[best]) if (face := faces[best]) else None

    def settle(self, face: Face, roll: float) -> list[_Look]:
        """Close looks, each the mean of a view and its mirror image, until the face is upright."""
        looks = []
        for _ in range(_STEPS):
            a, b = self._seen(face, [(roll, False), (roll, True)], *_CLOSE)
            if not (a and b):
                break
            centre, size = (a.centre + b.centre) / 2, (a.size + b.size) / 2
            points = (a.landmarks + b.landmarks) / 2
            face = Face.around(centre, size, points, min(a.score, b.score))
            looks.append(look := _Look(face, roll))
            if abs(look.tilt) <= _SETTLED_ROLL:
                break
            roll += _ROLL_GAIN * look.tilt
        return looks

    def _seen(
        self, face: Face, views: Sequence[tuple[float, bool]], side: int, tile: int
    ) -> list[Face | None]:
        """The face in the middle of each view, which is a roll and whether it is mirrored."""
        middle, zoom = np.full(2, (tile - 1) / 2), side / face.side / self._zoom
        centre = (face.centre - self._corner + 0.5) * self._zoom - 0.5
        matrices = []
        for roll, is_mirrored in views:
            turn = cv2.getRotationMatrix2D((0, 0), roll, zoom)[:, :2]
            turn[0] *= -1 if is_mirrored else 1
            matrices.append(np.column_stack([turn, middle - turn @ centre]))
        strip = np.vstack([cv2.warpAffine(self._region, x, (tile, tile)) for x in matrices])
        found: list[Face | None] = [None] * len(views)
        for x in sorted(self._detector(strip), key=lambda x: x.score):
            view = min(max(int(x.centre[1] // tile), 0), len(views) - 1)
            points = np.vstack([x.centre, x.landmarks]) - (0, view * tile)
            if np.linalg.norm(points[0] - middle) < 0.4 * side and 0.5 < x.side / side < 2:
                back = cv2.invertAffineTransform(matrices[view])
                points = points @ back[:, :2].T + back[:, 2]
                landmarks = points[1:][_MIRRORED] if views[view][1] else points[1:]
                seen = Face.around(points[0], x.size / zoom, landmarks, x.score)
                found[view] = seen.mapped(self._zoom, self._corner)
        return found
