"""What a user would write without patchface: OpenCV's reader, detector and warp."""

from pathlib import Path

import cv2
import numpy as np

from patchface.faces.alignment import Template
from patchface.faces.yunet import detector_file

_DETECTED_SIDE = 480


def plain_detector() -> cv2.FaceDetectorYN:
    return cv2.FaceDetectorYN.create(str(detector_file()), "", (250, 250), 0.5)


class PlainAligner:
    """It shrinks a large photo for the detector. `flags` are those of `cv2.imread`."""

    def __init__(self, template: Template, flags: int = cv2.IMREAD_COLOR) -> None:
        self._detector = plain_detector()
        self._target, self._size = np.array(template.points), (template.width, template.height)
        self._flags = flags

    def __call__(self, photo: Path) -> np.ndarray:
        image = cv2.imread(str(photo), self._flags)
        assert image is not None
        zoom = min(_DETECTED_SIDE / max(image.shape), 1)
        small = cv2.resize(image, None, fx=zoom, fy=zoom) if zoom < 1 else image
        self._detector.setInputSize(small.shape[1::-1])
        landmarks = self._detector.detect(small)[1][0, 4:14].reshape(5, 2) / zoom
        matrix, _ = cv2.estimateAffinePartial2D(landmarks, self._target, method=cv2.LMEDS)
        return cv2.warpAffine(image, matrix, self._size)
