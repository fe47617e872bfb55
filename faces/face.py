"""A face in a picture."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

Rectangle = tuple[float, float, float, float]
"""x and y of the top left corner, width and height."""


@dataclass(frozen=True, eq=False)
class Face:
    """In the pixels of the picture, after its EXIF orientation is applied."""

    box: Rectangle
    landmarks: np.ndarray
    """(5, 2): x and y of the eyes, the nose and the mouth corners, each pair's left one first, as
    it is seen when the face is upright."""
    score: float = math.nan
    """The detector's confidence, from 0 to 1."""
    image: np.ndarray | None = field(default=None, repr=False)
    """The whole picture, in BGR order, so that the face can be embedded."""

    @classmethod
    def around(cls, centre: np.ndarray, size: np.ndarray, points: np.ndarray, score: float) -> Face:
        x, y = (centre - size / 2).tolist()
        return cls((x, y, float(size[0]), float(size[1])), points, score)

    @property
    def size(self) -> np.ndarray:
        return np.array(self.box[2:])

    @cached_property
    def centre(self) -> np.ndarray:
        return self.box[:2] + self.size / 2

    @property
    def side(self) -> float:
        """The square root of the box's area."""
        return math.sqrt(self.box[2] * self.box[3])

    @property
    def roll(self) -> float:
        """In degrees, clockwise in the picture, from the lines across the face and down it."""
        left_eye, right_eye, _, left_corner, right_corner = self.landmarks @ (1, 1j)
        across = right_eye + right_corner - left_eye - left_corner
        down = left_corner + right_corner - left_eye - right_eye
        return float(np.angle(across - 1j * down, deg=True))

    def overlaps(self, other: Face) -> bool:
        """Whether they are one face, and not a small face in front of a large one."""
        if abs(self.box[0] - other.box[0]) > self.box[2] + other.box[2]:  # quick, for crowds
            return False
        smaller, larger = sorted((self.side, other.side))
        return smaller > larger / 2.5 and math.dist(self.centre, other.centre) < larger / 2.5

    def surroundings(
        self, image: np.ndarray, reach: float, side: int
    ) -> tuple[np.ndarray, float, np.ndarray]:
        """What lies within `reach` sides of its centre, shrunk until it is at most `side` pixels.

        Also returns the zoom and the corner, as `mapped` takes them.
        """
        corner = np.maximum(self.centre - reach * self.side, 0).astype(int)
        right, bottom = np.maximum(self.centre + reach * self.side, 0).astype(int)
        zoom = min(1, side / self.side)
        return zoomed(image[corner[1] : bottom, corner[0] : right], zoom), zoom, corner

    def mapped(self, zoom: float, corner: np.ndarray | int = 0) -> Face:
        """From a picture that was cut at `corner` and zoomed, back to the whole picture."""
        centre, landmarks = ((p + 0.5) / zoom - 0.5 + corner for p in (self.centre, self.landmarks))
        return Face.around(centre, self.size / zoom, landmarks, self.score)

    def turned_back(self, turned: np.ndarray, turns: int) -> Face:
        """From `turned`, which is `np.rot90(picture, turns)`, back to the picture."""
        points, size = np.vstack([self.centre, self.landmarks]), self.size
        for done in range(turns):
            points = np.column_stack([turned.shape[done % 2] - 1 - points[:, 1], points[:, 0]])
            size = size[::-1]
        return Face.around(points[0], size, points[1:], self.score)


def zoomed(image: np.ndarray, zoom: float) -> np.ndarray:
    if min(image.shape[:2]) * zoom < 1:
        return image[:0]
    if zoom == 1:
        return image
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    return cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=method)
