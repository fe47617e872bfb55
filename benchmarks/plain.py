"""What a user would write without patchface: OpenCV's reader, detector and warp."""

from pathlib import Path

import cv2
import numpy as np

from patchface.faces.alignment import Template
from patchface.faces.yunet import detector_file


class PlainAligner:
    def __init__(self, template: Template) -> None:
        self._detector = cv2.FaceDetectorYN.create(str(detector_file()), "", (250, 250), 0.5)
        self._target, self._size = np.array(template.points), (template.width, template.height)

    def __call__(self, photo: Path) -> np.ndarray:
        image = cv2.imread(str(photo))
        assert image is not None
        self._detector.setInputSize(image.shape[1::-1])
        landmarks = self._detector.detect(image)[1][0, 4:14].reshape(5, 2)
        matrix, _ = cv2.estimateAffinePartial2D(landmarks, self._target, method=cv2.LMEDS)
        return cv2.warpAffine(image, matrix, self._size)
