"""Photos on disk: finding them, and decoding each as a person would see it."""

import io
import os
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from patchface.files.errors import InputError

MAX_PIXELS = 120_000_000

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "PPM", "GIF")
_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp"),
    *(".tif", ".tiff", ".pgm", ".ppm", ".gif"),
)


class PhotoError(InputError):
    """One photo cannot be used. A job over many photos may go on without it."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path}: {reason}.")
        self.reason = reason


def has_photo_suffix(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def is_photo(relative: Path) -> bool:
    """Whether a file found inside a folder is a photo, and not one that a system hid there."""
    hidden = any(part.startswith(".") or part == "__MACOSX" for part in relative.parts)
    return has_photo_suffix(relative.name) and not hidden


def files_below(folder: Path) -> list[Path]:
    """Every file under `folder`, relative to it, in order. Links to folders are followed."""
    found: list[Path] = []
    for directory, folders, names in os.walk(folder, followlinks=True):
        here = Path(directory)
        real = here.resolve()
        if real != here and any(real == parent.resolve() for parent in here.parents):
            folders.clear()  # a link back up the tree
            continue
        folders.sort()
        inside = here.relative_to(folder)
        found.extend(inside / name for name in sorted(names))
    return found


def read_image(path: Path, content: bytes | None = None) -> np.ndarray:
    """The picture in a file, or in `content`: upright, as (height, width, 3) bytes in BGR order."""
    too_large = f"it has more than {MAX_PIXELS:,} pixels"
    try:
        with Image.open(
            path if content is None else io.BytesIO(content), formats=_FORMATS
        ) as image:
            if image.width * image.height > MAX_PIXELS:
                raise PhotoError(path, too_large)
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip
                return cv2.cvtColor((np.asarray(image) >> 8).astype(np.uint8), cv2.COLOR_GRAY2BGR)
            colour = image if image.mode == "RGB" else image.convert("RGB")
            return cv2.cvtColor(np.asarray(colour), cv2.COLOR_RGB2BGR)
    except Image.DecompressionBombError:
        raise PhotoError(path, too_large) from None
    except UnidentifiedImageError:
        raise PhotoError(path, f"it is empty, or none of {', '.join(_FORMATS)}") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        cause = getattr(error, "strerror", None) or error
        raise PhotoError(path, f"it cannot be read ({cause})") from None


def as_bgr(image: np.ndarray, channels: str, name: Path) -> np.ndarray:
    """An array of grey, or of colour in the order `channels`, as `read_image` would give it."""
    planes = np.atleast_3d(image)
    if (
        image.dtype != np.uint8
        or not 2 <= image.ndim <= 3
        or planes.shape[2] not in (1, 3, 4)
        or not image.size
    ):
        found = f"{image.dtype} of shape {image.shape}"
        raise PhotoError(name, f"it is {found}, not uint8 of height × width × 1, 3 or 4 channels")
    colour = planes.repeat(3, axis=2) if planes.shape[2] == 1 else planes[..., :3]
    return (
        cv2.cvtColor(colour, cv2.COLOR_RGB2BGR)
        if channels == "rgb"
        else np.array(colour, order="C")
    )
