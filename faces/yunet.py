"""YuNet: faces and their five landmarks.

The net runs on OpenVINO, which is faster than OpenCV's FaceDetectorYN and takes every release
of the file. A test holds the two to the same answer.
"""

import os
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from patchface.engines.onnx.compiling import has_bf16, requests_for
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


def open_detector(named: StrPath | None, threads: int | None) -> Detector:
    path = detector_file(named).resolve()
    return _detector(path, path.stat().st_mtime_ns, thread_count(threads))


@lru_cache(maxsize=4)
def _detector(path: Path, _written_at: int, threads: int) -> Detector:
    """Kept, so that a program that calls one command after another compiles it once."""
    return Detector(path, threads)


class Detector:
    """Safe to call from several threads; each call uses one core."""

    def __init__(self, path: Path, threads: int) -> None:
        self.path, self.digest, self._threads = path, file_digest(path), threads
        self._requests: dict[str, Pool[Any]] = {}
        self._compiling = threading.Lock()

    def __call__(
        self, image: np.ndarray, *, pooled: bool = False, rough: bool = False
    ) -> list[Face]:
        """Every face in a BGR image, at the size that it has.

        Several cells see each face almost equally well, so a slight change of pixels can change
        which is best. If `pooled`, they are averaged instead. A `rough` search is made in bf16 if
        the CPU has it, in half the time.
        """
        if not image.size:
            return []
        precision = "bf16" if rough and has_bf16() else "fp32"
        with self._compiling:  # only now, so that a job served from a cache never does it
            if precision not in self._requests:
                self._requests[precision] = self._compiled(precision)
        below, right = (-size % _STRIDES[-1] for size in image.shape[:2])
        padded = cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_CONSTANT)
        with self._requests[precision].borrowed() as request:
            request.infer([padded[None]], share_inputs=True, share_outputs=True)
            chances, places = (request.get_output_tensor(n).data[0] for n in (0, 1))
            squares = chances[:, 0] * chances[:, 1]
            cells = np.flatnonzero(squares >= _MIN_SCORE**2)
            if not cells.size:
                return []
            centres, sizes, landmarks = _decoded(cells, places[cells], padded)
        scores = np.sqrt(squares[cells])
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

    def _compiled(self, precision: str) -> Pool[Any]:
        from patchface.faces.yunet_graph import cell_model

        try:
            model = cell_model(self.path.read_bytes(), _STRIDES)
            example = np.zeros((1, 64, 64, 3), np.uint8)
            return requests_for(model, example, precision, self._threads, self._threads)
        except RuntimeError:
            raise InputError(f"{self.path} is not a YuNet detector of 2023 or later.") from None


def _decoded(cells: np.ndarray, places: np.ndarray, image: np.ndarray) -> tuple[np.ndarray, ...]:
    """Centres, sizes and landmarks. Each cell predicts them in strides, from its own corner."""
    height, width = image.shape[:2]
    starts = np.cumsum([0, *(height * width // stride**2 for stride in _STRIDES[:-1])])
    grids = np.searchsorted(starts, cells, side="right") - 1
    strides = np.take(_STRIDES, grids)
    corners = np.column_stack(np.divmod(cells - starts[grids], width // strides)[::-1])
    return (
        (corners + places[:, :2]) * strides[:, None],
        np.exp(places[:, 2:4]) * strides[:, None].astype(np.float32),
        (corners[:, None] + places[:, 4:].reshape(-1, 5, 2)) * strides[:, None, None],
    )
