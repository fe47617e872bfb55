"""A picture with its faces marked."""

from collections.abc import Sequence

import cv2
import numpy as np

from patchface.faces.face import Face, zoomed

_LEAST_SIDE = 480
"""A smaller picture is enlarged, so that the marks do not hide it."""
_GREEN, _BLACK = (90, 230, 60), (0, 0, 0)
_LANDMARK_COLOURS = ((255, 160, 0), (0, 60, 255), (0, 230, 255), (255, 160, 0), (0, 60, 255))
"""Blue on the left and red on the right, so that a face's way up shows."""


def drawn(image: np.ndarray, faces: Sequence[Face], labels: Sequence[str]) -> bytes:
    """As a JPEG, with each face's box, landmarks and label."""
    zoom = max(1, _LEAST_SIDE // max(image.shape[:2]))
    picture = zoomed(image, zoom).copy()
    for face, label in zip((x.mapped(1 / zoom) for x in faces), labels, strict=True):
        x, y, width, height = map(round, face.box)
        line, scale = max(round(face.side / 70), 1), max(face.side / 200, 0.35)
        cv2.rectangle(picture, (x, y), (x + width, y + height), _GREEN, line)
        for point, colour in zip(
            face.landmarks.round().astype(int), _LANDMARK_COLOURS, strict=True
        ):
            cv2.circle(picture, point.tolist(), line + line // 2, colour, -1, cv2.LINE_AA)
        (across, tall), below = cv2.getTextSize(label, cv2.FONT_HERSHEY_SIMPLEX, scale, line)
        left, top = max(x, 0), max(y - tall - below, 0)
        cv2.rectangle(picture, (left, top), (left + across, top + tall + below), _GREEN, -1)
        place = left, top + tall + below // 2
        cv2.putText(
            picture, label, place, cv2.FONT_HERSHEY_SIMPLEX, scale, _BLACK, line, cv2.LINE_AA
        )
    return cv2.imencode(".jpg", picture)[1].tobytes()
