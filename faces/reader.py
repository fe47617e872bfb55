"""From a photo to an aligned face, whichever way its landmarks are known."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from patchface.faces.aligned_set import AlignedSet, enclosing_sets
from patchface.faces.alignment import AlignedFace, Template, align, realign
from patchface.faces.images import PhotoError, read_image
from patchface.faces.locating import (
    Finding,
    NoFaceError,
    default_landmarks,
    is_in_box,
    open_locator,
    portrait,
)

_RECENT_FACES = 16


class FaceReader:
    """Reads any of `photos` for any of `templates`, from several threads.

    Each face is looked for once, however many nets ask for it. Faces of an aligned set stay as they
    are, and their own landmarks are looked up only `for_patches`. A photo that is in `images` is
    taken from there instead of from the disk.
    """

    def __init__(
        self,
        photos: Sequence[Path],
        templates: Collection[Template],
        finding: Finding,
        threads: int,
        *,
        for_patches: bool = False,
        images: Mapping[Path, np.ndarray] | None = None,
    ) -> None:
        self._finding, self._images = finding, images or {}
        sets = enclosing_sets([photo for photo in photos if photo not in self._images])
        for aligned_set in set(sets.values()):
            for template in templates:
                aligned_set.require(finding.realign_from or template, "the model")
        is_aligned = finding.aligned or finding.realign_from
        raw = [] if is_aligned else [photo for photo in photos if photo not in sets]
        self._raw, self._boxes = set(raw), {} if finding.landmarks else finding.boxes
        self._locator = open_locator(raw, finding, threads) if raw else None
        self.description = self._locator.description if self._locator else "already aligned"
        self._stored = {
            photo: _landmarks_in(found).get(photo.resolve())
            for photo, found in sets.items()
            if for_patches
        }
        self._located: dict[Path, np.ndarray | None] = {}
        self._recent: dict[tuple[Path, Template], AlignedFace] = {}

    def key(self, photo: Path) -> object:
        """Whatever decides the face, apart from the photo's content."""
        if self._locator and photo in self._raw:
            box = (self._boxes[photo],) if photo in self._boxes else ()
            return self._locator.key(photo), self._finding.default_crop, *box
        given = self._finding.realign_from
        return f"aligned to {given.name}" if given else "aligned", self._stored.get(photo)

    def __call__(self, photo: Path, template: Template) -> AlignedFace:
        if (face := self._recent.get((photo, template))) is None:
            face = self._read(photo, template)
            if len(self._recent) >= _RECENT_FACES:
                self._recent = {}
            self._recent[photo, template] = face
        return face

    def _read(self, photo: Path, template: Template) -> AlignedFace:
        image = self._images[photo] if photo in self._images else read_image(photo)
        if not (self._locator and photo in self._raw):
            given = self._finding.realign_from or template
            face = as_aligned(photo, image, given, self._stored.get(photo))
            return face if given == template else realign(face, template)
        if box := self._boxes.get(photo):
            image = portrait(image, box)
        if photo not in self._located:
            try:
                found = self._locator.locate(photo, image)
                if box and not is_in_box(found, image):
                    raise NoFaceError(photo, "no face was found in its box")
                self._located[photo] = found
            except NoFaceError:
                if not self._finding.default_crop:
                    raise
                self._located[photo] = None
        landmarks = self._located[photo]
        return align(image, default_landmarks(image) if landmarks is None else landmarks, template)

    def used_default_crop(self, photo: Path) -> bool:
        """Whether no face was found in a photo that was read, so that its middle was taken."""
        return photo in self._located and self._located[photo] is None


def as_aligned(
    photo: Path, image: np.ndarray, template: Template, landmarks: list[float] | None = None
) -> AlignedFace:
    """An image that is said to be aligned. Failing its own landmarks, it has the template's."""
    if image.shape[:2] != (template.height, template.width):
        size = f"{image.shape[1]}×{image.shape[0]}"
        raise PhotoError(photo, f"it is {size}, so it is not aligned to {template.name}")
    return AlignedFace(image, np.reshape(landmarks or template.points, (5, 2)))


@lru_cache(maxsize=2)
def _landmarks_in(faces: AlignedSet) -> dict[Path, list[float]]:
    return {faces.root / face.file: face.landmarks for face in faces.faces()}
