"""The cascade paper's patches: windows around a face's own landmarks."""

from dataclasses import dataclass

import cv2
import numpy as np

from patchface.faces.alignment import Crop

_NAMES = ("left eye", "right eye", "nose", "left mouth corner", "right mouth corner")


@dataclass(frozen=True)
class Patch:
    landmarks: tuple[int, ...]
    """It is centred on the mean of these."""
    scale: float
    """Its sides, as a share of the aligned face's."""

    def __post_init__(self) -> None:
        if not (self.landmarks and set(self.landmarks) <= set(range(5)) and 0 < self.scale <= 1):
            raise ValueError("a patch has landmarks from 0 to 4, and a scale of at most 1")

    def __str__(self) -> str:
        return f"{self.scale:.0%} around the {' and '.join(_NAMES[n] for n in self.landmarks)}"

    def cut(self, face: Crop) -> np.ndarray:
        """The window, enlarged to the size of the whole face."""
        height, width = face.image.shape[:2]
        middle = (np.array([width, height]) - 1) / 2
        corner = face.landmarks[list(self.landmarks)].mean(axis=0) - self.scale * middle
        return cv2.warpAffine(
            face.image,
            np.column_stack([self.scale * np.eye(2), corner]),
            (width, height),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )


# Each size in turn, so that a study of fewer candidates still covers the whole face.
_PLACES = ((2,), (0, 1), (3, 4), (0,), (1,), (3,), (4,))
CANDIDATES: tuple[Patch | None, ...] = (
    None,
    *(Patch(place, scale) for scale in (0.7, 0.55) for place in _PLACES),
    *(Patch((landmark,), 0.4) for landmark in range(5)),
)
"""Twenty. Patch 0, None, is the whole face."""
