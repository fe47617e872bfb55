"""YuNet: faces and their five landmarks.

The net runs on OpenVINO, which is faster than OpenCV's FaceDetectorYN and takes every release
of the file. A test holds the two to the same answer.
"""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from patchface.files import StrPath
from patchface.files.cache import cache_folder, check_download
from patchface.files.compiled import core, requests_for
from patchface.files.errors import InputError

log = logging.getLogger(__name__)

_REPOSITORY, _FILE = "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"
_SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"
_STRIDES = (8, 16, 32)
_MIN_SCORE = 0.5
_MAX_OVERLAP = 0.3


class NoDetectorError(InputError):
    """No detector was named, and the default one cannot be downloaded."""


def detector_file(named: StrPath | None = None) -> Path:
    """The named file, else the one in PATCHFACE_DETECTOR, else YuNet from its publishers."""
    if choice := named or os.environ.get("PATCHFACE_DETECTOR"):
        if not Path(choice).is_file():
            raise InputError(f"The detector {choice} does not exist.")
        return Path(choice)
    path = cache_folder("detector") / _FILE
    if not path.exists():
        from huggingface_hub import hf_hub_download

        log.info("Downloading the face detector from huggingface.co/%s", _REPOSITORY)
        try:
            hf_hub_download(_REPOSITORY, _FILE, local_dir=path.parent, token=False)
        except Exception as error:  # the client's errors have no common base
            raise NoDetectorError(
                f"The face detector could not be downloaded ({type(error).__name__}). Name a YuNet "
                "ONNX file with --detector or PATCHFACE_DETECTOR, or give --landmarks."
            ) from None
    check_download(path, _SHA256, str(path))
    return path


@dataclass(frozen=True)
class Detection:
    centre: np.ndarray
    side: float
    """The square root of the box's area."""
    landmarks: np.ndarray
    score: float

    def mapped(self, zoom: float, corner: np.ndarray | int = 0) -> "Detection":
        """From a picture that was cut at `corner` and zoomed, back to the whole photo."""
        centre, landmarks = ((p + 0.5) / zoom - 0.5 + corner for p in (self.centre, self.landmarks))
        return Detection(centre, self.side / zoom, landmarks, self.score)


class Detector:
    """Safe to call from several threads; each call uses one core."""

    def __init__(self, path: Path, threads: int) -> None:
        import openvino as ov

        try:
            model = core().read_model(path.read_bytes())
            model.reshape([1, 3, -1, -1])
            steps = ov.preprocess.PrePostProcessor(model)
            steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
            steps.input().model().set_layout(ov.Layout("NCHW"))
            example = np.zeros((1, 64, 64, 3), np.uint8)
            self._requests = requests_for(steps.build(), example, "fp32", threads, threads)
            self(example[0])  # only YuNet has the outputs that this reads
        except RuntimeError:
            raise InputError(f"{path} is not a YuNet detector of 2023 or later.") from None

    def __call__(self, image: np.ndarray) -> list[Detection]:
        """Every face in a BGR image, at the size that it has."""
        below, right = (-size % _STRIDES[-1] for size in image.shape[:2])
        padded = cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_CONSTANT)
        with self._requests.borrowed() as request:
            request.infer([padded[None]], share_inputs=True, share_outputs=True)
            levels = [self._decode(request, x, padded.shape[1] // x) for x in _STRIDES]
        scores, centres, sizes, landmarks = map(np.concatenate, zip(*levels, strict=True))
        boxes = np.hstack([centres - sizes / 2, sizes])
        kept = cv2.dnn.NMSBoxes(boxes.tolist(), scores.tolist(), _MIN_SCORE, _MAX_OVERLAP)
        return [
            Detection(centres[i], float(np.sqrt(sizes[i].prod())), landmarks[i], float(scores[i]))
            for i in kept
        ]

    def _decode(self, request: Any, stride: int, columns: int) -> tuple[np.ndarray, ...]:
        """Each cell of a grid predicts a box and landmarks, in strides from its own corner."""
        face, present, box, points = (
            request.get_tensor(f"{name}_{stride}").data[0] for name in ("cls", "obj", "bbox", "kps")
        )
        squared = face[:, 0] * present[:, 0]
        hits = np.flatnonzero(squared >= _MIN_SCORE**2)
        cells = np.column_stack([hits % columns, hits // columns])
        return (
            np.sqrt(squared[hits]),
            (cells + box[hits, :2]) * stride,
            np.exp(box[hits, 2:]) * stride,
            (cells[:, None] + points[hits].reshape(-1, 5, 2)) * stride,
        )
