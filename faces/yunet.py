"""YuNet: faces and their five landmarks.

The net runs on OpenVINO, which is faster than OpenCV's FaceDetectorYN and takes every release
of the file. A test holds the two to the same answer.
"""

import os
import threading
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from patchface.engines.onnx.compiling import core, requests_for
from patchface.faces.face import Face
from patchface.files import StrPath
from patchface.files.cache import file_digest
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.parallel import Pool, thread_count
from patchface.files.published import DownloadError, PublishedFile

_YUNET = PublishedFile(
    "the face detector YuNet (MIT licence, 0.2 MB)",
    "opencv/face_detection_yunet",
    "face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    folder="detector",
)
_OUTPUTS = ("cls", "obj", "bbox", "kps")
_STRIDES = (8, 16, 32)
_MIN_SCORE = 0.5
_MAX_OVERLAP = 0.3
_POOLED_SCORES = 0.05
"""A cell whose score is so much lower counts 1/e as much."""


class NoDetectorError(InputError):
    """No detector was named, and the default one cannot be downloaded."""


def detector_file(named: StrPath | None = None) -> Path:
    """The named file, else the one in PATCHFACE_DETECTOR, else YuNet from its publishers."""
    if choice := named or os.environ.get("PATCHFACE_DETECTOR"):
        if not Path(choice).is_file():
            raise InputError(f"The detector {choice} does not exist.")
        return Path(choice)
    try:
        return _YUNET.fetch()
    except DownloadError as error:
        raise NoDetectorError(
            f"{error} Or name a YuNet ONNX file with {argument('detector')} or "
            f"PATCHFACE_DETECTOR. Faces can also be aligned from {argument('landmarks')}."
        ) from None


def open_detector(named: StrPath | None, threads: int | None) -> "Detector":
    path = detector_file(named).resolve()
    return _detector(path, path.stat().st_mtime_ns, thread_count(threads))


@lru_cache(maxsize=4)
def _detector(path: Path, _written_at: int, threads: int) -> "Detector":
    """Kept, so that a program that calls one command after another compiles it once."""
    return Detector(path, threads)


class Detector:
    """Safe to call from several threads; each call uses one core."""

    def __init__(self, path: Path, threads: int) -> None:
        self.path, self.digest, self._threads = path, file_digest(path), threads
        self._requests: Pool[Any] | None = None
        self._compiling = threading.Lock()

    def __call__(self, image: np.ndarray, *, pooled: bool = False) -> list[Face]:
        """Every face in a BGR image, at the size that it has.

        Several cells see each face almost equally well, so a slight change of pixels can change
        which is best. If `pooled`, they are averaged instead.
        """
        if not image.size:
            return []
        with self._compiling:  # only now, so that a job served from a cache never does it
            self._requests = self._requests or self._compiled()
        below, right = (-size % _STRIDES[-1] for size in image.shape[:2])
        padded = cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_CONSTANT)
        with self._requests.borrowed() as request:
            request.infer([padded[None]], share_inputs=True, share_outputs=True)
            levels = [self._decode(request, x, padded.shape[1] // x) for x in _STRIDES]
        scores, centres, sizes, landmarks = map(np.concatenate, zip(*levels, strict=True))
        boxes = np.hstack([centres - sizes / 2, sizes])
        kept = cv2.dnn.NMSBoxes(boxes.tolist(), scores.tolist(), _MIN_SCORE, _MAX_OVERLAP)
        faces = []
        for best in kept:
            parts = [x[best] for x in (centres, sizes, landmarks)]
            if pooled:
                is_near = np.abs(centres - centres[best]).max(axis=1) < sizes[best].min() / 4
                weights = is_near * np.exp((scores - scores[best]) / _POOLED_SCORES)
                parts = [np.average(x, 0, weights) for x in (centres, sizes, landmarks)]
            faces.append(Face.around(parts[0], parts[1], parts[2], float(scores[best])))
        return faces

    def _compiled(self) -> Pool[Any]:
        import openvino as ov

        try:
            model = core().read_model(self.path.read_bytes())
            for name, stride in product(_OUTPUTS, _STRIDES):
                model.output(f"{name}_{stride}")
            model.reshape([1, 3, -1, -1])
            steps = ov.preprocess.PrePostProcessor(model)
            steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
            steps.input().model().set_layout(ov.Layout("NCHW"))
            example = np.zeros((1, 64, 64, 3), np.uint8)
            return requests_for(steps.build(), example, "fp32", self._threads, self._threads)
        except RuntimeError:
            raise InputError(f"{self.path} is not a YuNet detector of 2023 or later.") from None

    def _decode(self, request: Any, stride: int, columns: int) -> tuple[np.ndarray, ...]:
        """Each cell of a grid predicts a box and landmarks, in strides from its own corner."""
        face, present, box, points = (
            request.get_tensor(f"{name}_{stride}").data[0] for name in _OUTPUTS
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
