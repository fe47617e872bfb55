"""From a photo to an aligned face, whichever way its landmarks are known."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from patchface.faces.aligned_set import AlignedSet, enclosing_sets
from patchface.faces.alignment import AlignedFace, Template, align
from patchface.faces.images import PhotoError, read_image
from patchface.faces.locating import Finding, NoFaceError, default_landmarks, open_locator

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
                aligned_set.require(template, "the model")
        raw = [] if finding.aligned else [photo for photo in photos if photo not in sets]
        self._raw = set(raw)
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
            return self._locator.key(photo), self._finding.default_crop
        return "aligned", self._stored.get(photo)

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
            if image.shape[:2] != (template.height, template.width):
                size = f"{image.shape[1]}×{image.shape[0]}"
                raise PhotoError(photo, f"it is {size}, so it is not aligned to {template.name}")
            return AlignedFace(
                image, np.reshape(self._stored.get(photo) or template.points, (5, 2))
            )
        if photo not in self._located:
            try:
                self._located[photo] = self._locator.locate(photo, image)
            except NoFaceError:
                if not self._finding.default_crop:
                    raise
                self._located[photo] = None
        landmarks = self._located[photo]
        return align(image, default_landmarks(image) if landmarks is None else landmarks, template)

    def used_default_crop(self, photo: Path) -> bool:
        """Whether no face was found in a photo that was read, so that its middle was taken."""
        return photo in self._located and self._located[photo] is None


@lru_cache(maxsize=2)
def _landmarks_in(faces: AlignedSet) -> dict[Path, list[float]]:
    return {faces.root / face.file: face.landmarks for face in faces.faces()}
