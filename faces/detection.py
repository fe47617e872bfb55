"""Searching a picture for its faces, and choosing the one that it is about."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import Literal, NamedTuple

import cv2
import numpy as np

from patchface.faces.confirmation import confirmed
from patchface.faces.face import Face, Rectangle, zoomed
from patchface.faces.images import ImageError, NoFaceError, Picture
from patchface.faces.yunet import Detector
from patchface.files.naming import argument

Choice = Literal["dominant", "main", "central", "largest"]
"""`dominant`: the face that clearly stands out by its size and place, and an error if none does.
`central`: the one nearest the centre, as benchmarks define their subject.
`main`: the same, among the faces at least half as large as the largest."""

SEARCH_VERSION = 3
"""Raised whenever a photo may get other landmarks, so that no cache serves the old ones."""

_FIRST_SIDE, _FINEST_PIXELS = 480, 12.6e6
"""YuNet sees faces of about 10 to 300 pixels, so a picture is searched at several sizes."""
_CLOSE_UP_SIDE, _CLOSE_UP_MARGIN = 112, 24
_TILE, _TILE_OVERLAP = 1024, 64
"""A face that the overlap does not hold whole is large enough for a coarser search."""
_ROUGH_PIXELS = 0.5e6
"""A larger search is made in bf16."""
_PIXELS_TO_TURN, _PIXELS_TO_TURN_ONCE_FOUND = 4e6, 1e6
"""A finer search is only made upright, and in the ways up at which faces have been found."""
_BEST_FACE_SIDE, _GOOD_FACE_SIDE = 120, 96
_PLAIN_SIDE = 24
"""A search that sees a face this large has also seen any that could rival it."""
_ROLLED = 30
_DOMINANCE = 2.0
_BOX_REACH = 1.2
_TURNS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}


class _Level(NamedTuple):
    zoom: float
    margin: int = 0

    def pixels(self, image: np.ndarray) -> float:
        return image.shape[0] * image.shape[1] * self.zoom**2


def detect_faces(image: np.ndarray, detector: Detector) -> list[Face]:
    """Every face, the most prominent first."""
    search = _Search(image, detector)
    for level in _levels(image):
        for turns in range(4):
            search.scan(level, turns)
            for hit in list(search.hits):
                search.confirm(hit)
    return sorted(search.faces, key=lambda face: -_prominence(face, image))


def find_face(image: np.ndarray, detector: Detector, choice: Choice) -> Face:
    """One face. The search goes on only while it could still change the choice."""
    search, finest = _Search(image, detector), 0.0
    for level in _levels(image):
        search.scan(level, 0)
        leaders = search.leaders(choice)
        # A rolled rival of a fairly large face shows at the close-up's size, where turns are cheap.
        may_have_rival = bool(level.margin) or _is_smaller(leaders, image, 1 / 8)
        if may_have_rival or abs(leaders[0].roll) > _ROLLED:
            for turns in (1, 2, 3):
                search.scan(level, turns)
            leaders = search.leaders(choice)
        may_hide_close_up = not finest and _is_smaller(leaders, image, 1 / 4)
        finest = max(finest, level.zoom)
        if leaders and leaders[0].side * finest >= _PLAIN_SIDE and not may_hide_close_up:
            break
    if not leaders:
        raise NoFaceError("no face was found in it")
    if leaders[1:]:
        for hit in list(search.hits):
            search.confirm(hit)
        raise ImageError(
            f"it has {len(search.faces)} faces and none stands out. Crop it, or choose one with "
            f"{argument('face', 'central')} or {argument('face', 'largest')}"
        )
    return leaders[0]


def subject_of(picture: Picture, detector: Detector, choice: Choice) -> Face:
    """`find_face`, in the smallest decoding that shows the face well."""
    reduction = picture.coarsest
    with suppress(ImageError):  # the whole picture may show more
        while reduction > 1:
            face = find_face(picture.pixels(reduction), detector, choice).mapped(1 / reduction)
            if face.side / reduction >= _GOOD_FACE_SIDE:
                return face
            reduction = picture.reduction(face.side / _GOOD_FACE_SIDE)
    return find_face(picture.pixels(), detector, choice)


def face_in(image: np.ndarray, detector: Detector, box: Rectangle) -> Face:
    """The face that a list's box marks. The rest of the picture is searched only if need be."""
    marked = Face(box, np.zeros((5, 2)))
    near, zoom, corner = marked.surroundings(image, _BOX_REACH, _BEST_FACE_SIDE)
    if near.size:
        with suppress(NoFaceError):
            if (face := find_face(near, detector, "central").mapped(zoom, corner)).overlaps(marked):
                return face
    if not (found := [x for x in detect_faces(image, detector) if x.overlaps(marked)]):
        raise NoFaceError("no face was found in its box")
    return min(found, key=lambda face: math.dist(face.centre, marked.centre))


def benchmark_face(image: np.ndarray, detector: Detector) -> Face:
    """The hit nearest the centre. A benchmark vouches that it is a face, and upright."""
    search = _Search(image, detector)
    for level in _levels(image):
        search.scan(level, 0)
        if search.hits:
            return search.refined(_leaders(list(search.hits), image, "central")[0])
    raise NoFaceError("no face was found in it")


class _Search:
    """The detector's hits in one picture. Each is confirmed only when it matters."""

    def __init__(self, image: np.ndarray, detector: Detector) -> None:
        self._image, self._detector, self._whole = image, detector, Picture.of(image)
        self._pictures: dict[_Level, np.ndarray] = {}
        self._refused: list[Face] = []
        self.hits: dict[Face, float] = {}
        """Those not yet looked at, with the zoom at which each was seen."""
        self.faces: list[Face] = []

    def scan(self, level: _Level, turns: int) -> None:
        pixels, ways_up = level.pixels(self._image), {round(x.roll / 90) % 4 for x in self.faces}
        most = _PIXELS_TO_TURN_ONCE_FOUND if ways_up else _PIXELS_TO_TURN
        if pixels > most and turns not in {0, *ways_up}:
            return
        for corner, tile in _tiles(self._at(level)):
            turned = cv2.rotate(tile, _TURNS[turns]) if turns and tile.size else tile
            for seen in self._detector(turned, rough=pixels > _ROUGH_PIXELS):
                hit = seen.turned_back(turned, turns) if turns else seen
                hit = hit.mapped(level.zoom, (corner - level.margin) / level.zoom)
                if not self._is_known(hit):
                    self.hits[hit] = level.zoom

    def leaders(self, choice: Choice) -> list[Face]:
        """The chosen face, and any that rivals it."""
        while True:
            leaders = _leaders([*self.faces, *self.hits], self._image, choice)
            # "main" is judged by the largest face, which must therefore be one.
            largest = _leaders([*self.faces, *self.hits], self._image, "largest")
            deciding = leaders + largest if choice == "main" else leaders
            if not (hit := next((x for x in deciding if x in self.hits), None)):
                return leaders
            self.confirm(hit)

    def confirm(self, hit: Face) -> None:
        if hit not in self.hits:
            return
        face = confirmed(self.refined(hit), self._image, self._detector)
        del self.hits[hit]
        if face is None:
            self._refused.append(hit)
        elif not any(face.overlaps(earlier) for earlier in self.faces):
            self.faces.append(face)
            self.hits = {x: zoom for x, zoom in self.hits.items() if not x.overlaps(face)}

    def refined(self, hit: Face) -> Face:
        """A hit in a shrunken picture, found again at the size that gives good landmarks."""
        if self.hits[hit] >= 1 or abs(hit.roll) > _ROLLED:
            return hit
        region, zoom, corner = hit.surroundings(self._image, 1, _BEST_FACE_SIDE)
        again = (x.mapped(zoom, corner) for x in self._detector(region, pooled=True))
        return max((x for x in again if x.overlaps(hit)), key=lambda x: x.score, default=hit)

    def _at(self, level: _Level) -> np.ndarray:
        if level not in self._pictures:
            reduction = self._whole.reduction(1 / level.zoom)
            picture = zoomed(self._whole.pixels(reduction), level.zoom * reduction)
            if (edge := level.margin) and picture.size:
                picture = cv2.copyMakeBorder(picture, edge, edge, edge, edge, cv2.BORDER_CONSTANT)
            self._pictures[level] = picture
        return self._pictures[level]

    def _is_known(self, hit: Face) -> bool:
        """A hit in the place of a refused one gets its own look if the detector is surer of it."""
        surer = (x for x in self._refused if x.score >= hit.score)
        return any(hit.overlaps(known) for known in (*self.faces, *surer))


def _levels(image: np.ndarray) -> Iterator[_Level]:
    """The size that suits most photos; one for close-ups and tiny crops; and then finer ones."""
    longer = max(image.shape[:2])
    first = _Level(min(1, _FIRST_SIDE / longer))
    close_up = _Level(_CLOSE_UP_SIDE / longer, _CLOSE_UP_MARGIN)
    yield from (close_up,) if longer < _CLOSE_UP_SIDE / 2 else (first, close_up)
    finest = min(1, math.sqrt(_FINEST_PIXELS / _Level(1).pixels(image)))
    yield from (_Level(x) for x in (finest / 4, finest / 2) if x > 1.5 * first.zoom)
    if finest > first.zoom:
        yield _Level(finest)


def _tiles(picture: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each with its corner. They keep the detector's memory small."""
    step = _TILE - _TILE_OVERLAP
    tops, lefts = (range(0, max(size - _TILE_OVERLAP, 1), step) for size in picture.shape[:2])
    for top, left in product(tops, lefts):
        yield np.array([left, top]), picture[top : top + _TILE, left : left + _TILE]


def _leaders(faces: list[Face], image: np.ndarray, choice: Choice) -> list[Face]:
    if not faces:
        return []
    largest = max(faces, key=lambda face: face.side)
    if choice == "largest":
        return [largest]
    if choice == "dominant":
        best, *others = sorted(faces, key=lambda face: -_prominence(face, image))
        least = _prominence(best, image) / _DOMINANCE
        return [best, *(x for x in others[:1] if _prominence(x, image) > least)]
    if choice == "main":
        faces = [face for face in faces if face.side >= largest.side / 2]
    return [min(faces, key=lambda face: _off_centre(face, image))]


def _is_smaller(faces: list[Face], image: np.ndarray, share: float) -> bool:
    return all(face.side < share * max(image.shape[:2]) for face in faces)


def _off_centre(face: Face, image: np.ndarray) -> float:
    middle = np.array(image.shape[1::-1]) / 2
    return float(np.linalg.norm(face.centre - middle) / middle.max())


def _prominence(face: Face, image: np.ndarray) -> float:
    return face.score * face.side**2 * np.exp(-1.5 * _off_centre(face, image) ** 2)
