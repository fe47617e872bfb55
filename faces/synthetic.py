"""Synthetic faces: fixed input on which two ways of running a model can be compared."""

import cv2
import numpy as np

from patchface.faces.alignment import Crop, Template


def synthetic_face(template: Template, seed: int) -> Crop:
    return Crop(draw_face(template, seed), np.array(template.points))


def draw_face(template: Template, seed: int) -> np.ndarray:
    """A shaded head with eyes, nose and mouth on the template, over a cloudy background."""
    random = np.random.default_rng(seed)
    size = (template.width, template.height)
    points = np.array(template.points)
    unit = points[1, 0] - points[0, 0]

    def clouds(cells: int, strength: float, channels: int = 1) -> np.ndarray:
        noise = random.normal(0, strength, (cells, cells, channels))
        return np.atleast_3d(cv2.resize(noise, size, interpolation=cv2.INTER_CUBIC))

    def oval(at: np.ndarray, across: float, down: float, colour: np.ndarray) -> None:
        x, y = at + random.normal(0, 0.03 * unit, 2)
        width, height = np.array([across, down]) * unit * random.uniform(0.8, 1.2, 2)
        cv2.ellipse(image, ((x, y), (width, height), random.normal(0, 5)), colour.tolist(), -1)

    image = 128 + clouds(4, 50, channels=3)
    skin = np.array([140, 165, 215]) * random.uniform(0.4, 1.1) + random.normal(0, 8, 3)
    hair = np.array([50, 65, 80]) * random.uniform(0.2, 2)
    oval(points[:2].mean(axis=0) - (0, 0.4 * unit), 2.7, 2.7, hair)
    oval(points.mean(axis=0) - (0, 0.1 * unit), 2.3, 3.1, skin)
    for eye in points[:2]:
        oval(eye - (0, 0.3 * unit), 0.6, 0.1, hair)
        oval(eye, 0.45, 0.18, skin * 0.5 + 100)
        oval(eye, 0.2, 0.18, hair * 0.6)
    oval(points[2] + (0, 0.1 * unit), 0.5, 0.16, skin * 0.7)
    oval(points[3:].mean(axis=0), 0.85, 0.24, skin * (0.55, 0.5, 0.75))
    shaded = cv2.GaussianBlur(image, (0, 0), unit / 35) + clouds(6, 15) + clouds(40, 4)
    return shaded.clip(0, 255).astype(np.uint8)
