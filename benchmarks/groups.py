"""Every face in a group photo of 12 megapixels on one core, beside OpenCV's detector."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np

import patchface
from benchmarks.bench import Bench, brief, side_by_side
from benchmarks.pages import Table
from benchmarks.phone_photos import group
from benchmarks.plain import plain_detector

_GROUPS = ((12, 200), (48, 80), (108, 30))
"""How many faces, and of how many pixels."""
_DECODINGS = {
    8: cv2.IMREAD_REDUCED_COLOR_8,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    1: cv2.IMREAD_COLOR,
}


def tables(bench: Bench) -> list[Table]:
    cv2.setNumThreads(1)
    rows = [["Faces", "Found", "patchface, ms", "OpenCV on the whole", "OpenCV at its best"]]
    rows += [_row(bench, count, side) for count, side in _GROUPS]
    cv2.setNumThreads(-1)
    return [rows]


def _row(bench: Bench, count: int, side: int) -> list[str]:
    centres = group(bench.lfw.paths[::50][:count], photo := bench.scratch / "group.jpg", side)

    def found(faces: np.ndarray) -> int:
        distances = np.linalg.norm(centres[:, None] - faces, axis=2)
        return int((distances < side / 2).any(axis=1).sum())

    theirs = {x: partial(_opencv, plain_detector(), photo, x) for x in _DECODINGS}
    most = found(_ours(photo))
    best = next((x for x, search in theirs.items() if found(search()) >= most), 1)
    calls = {"ours": partial(_ours, photo), "whole": theirs[1], "best": theirs[best]}
    ours, *others = side_by_side(calls, rounds=2).values()
    whole, least = (f"{brief(ms)} ({ms / ours:.1f} times as long)" for ms in others)
    return [f"{count} of {side} px", str(most), brief(ours), whole, f"At 1/{best}: {least}"]


def _ours(photo: Path) -> np.ndarray:
    (faces,) = patchface.detect(photo, threads=1).faces.values()
    return np.array([face.centre for face in faces])


def _opencv(detector: cv2.FaceDetectorYN, photo: Path, reduction: int) -> np.ndarray:
    image = cv2.imread(photo, _DECODINGS[reduction])
    assert image is not None
    detector.setInputSize(image.shape[1::-1])
    boxes = detector.detect(image)[1]
    return np.empty((0, 2)) if boxes is None else (boxes[:, :2] + boxes[:, 2:4] / 2) * reduction
