"""From a photo's path to an aligned face, whichever way its landmarks are known."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from patchface.faces.aligned_set import enclosing_sets
from patchface.faces.alignment import Template, align
from patchface.faces.images import PhotoError, read_image
from patchface.faces.locating import Finding, NoFaceError, default_landmarks, open_locator


@dataclass(frozen=True)
class Crop:
    image: np.ndarray
    is_default: bool = False
    """No face was found, so this is the middle of the photo."""


class FaceReader:
    """Reads any of `photos`, from several threads. Faces of an aligned set stay as they are."""

    def __init__(
        self, photos: Sequence[Path], template: Template, finding: Finding, threads: int
    ) -> None:
        self._template, self._finding = template, finding
        sets = enclosing_sets(photos)
        for aligned_set in set(sets.values()):
            aligned_set.require(template, "the model")
        raw = [] if finding.aligned else [photo for photo in photos if photo not in sets]
        self._raw = set(raw)
        self._locator = open_locator(raw, finding, threads) if raw else None
        self.description = self._locator.description if self._locator else "already aligned"

    def key(self, photo: Path) -> object:
        """Whatever decides the crop, apart from the photo's content."""
        if self._locator and photo in self._raw:
            return self._locator.key(photo), self._finding.default_crop
        return "aligned"

    def __call__(self, photo: Path) -> Crop:
        image, template = read_image(photo), self._template
        if not (self._locator and photo in self._raw):
            if image.shape[:2] != (template.height, template.width):
                size = f"{image.shape[1]}×{image.shape[0]}"
                raise PhotoError(photo, f"it is {size}, so it is not aligned to {template.name}")
            return Crop(image)
        try:
            return Crop(align(image, self._locator.locate(photo, image), template).image)
        except NoFaceError:
            if not self._finding.default_crop:
                raise
            return Crop(align(image, default_landmarks(image), template).image, is_default=True)
