"""A picture with its faces marked."""

import io
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from patchface.faces.face import Face, zoomed

_LEAST_SIDE = 480
"""A smaller picture is enlarged, so that the marks do not hide it."""
_LEAST_LETTERS = 11
_GREEN = (90, 230, 60)
_LANDMARK_COLOURS = ((255, 160, 0), (0, 60, 255), (0, 230, 255), (255, 160, 0), (0, 60, 255))
"""Blue on the left and red on the right, so that a face's way up shows."""


def drawn(image: np.ndarray, faces: Sequence[Face], labels: Sequence[str]) -> bytes:
    """As a JPEG, with each face's box, landmarks and label."""
    zoom = max(1, _LEAST_SIDE // max(image.shape[:2]))
    picture = zoomed(image, zoom).copy()
    faces = [face.mapped(1 / zoom) for face in faces]
    for face in faces:
        x, y, width, height = map(round, face.box)
        line = max(round(face.side / 70), 1)
        cv2.rectangle(picture, (x, y), (x + width, y + height), _GREEN, line)
        for point, colour in zip(
            face.landmarks.round().astype(int), _LANDMARK_COLOURS, strict=True
        ):
            cv2.circle(picture, point.tolist(), line + line // 2, colour, -1, cv2.LINE_AA)
    page = Image.fromarray(picture[..., ::-1])
    pen = ImageDraw.Draw(page)
    for face, label in zip(faces, labels, strict=True):
        label = " ".join(label.split())
        font = _font(max(round(face.side / 7), _LEAST_LETTERS))
        left, top, right, bottom = pen.textbbox((0, 0), label, font, "ld")
        x = round(max(min(face.box[0], page.width - right), 0))
        y = round(max(face.box[1], bottom - top + 2))
        if label:
            pen.rectangle((x + left - 2, y + top - 2, x + right + 2, y), _GREEN[::-1])
            pen.text((x, y), label, "black", font, "ld")
    page.save(encoded := io.BytesIO(), "JPEG", quality=92)
    return encoded.getvalue()


def _font(size: int) -> ImageFont.FreeTypeFont:
    """DejaVu has the Latin, Greek and Cyrillic alphabets, where OpenCV's fonts have only ASCII."""
    from matplotlib import get_data_path

    return ImageFont.truetype(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)
