"""Decoding a picture as a person would see it."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from pi_heif import register_heif_opener
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

from patchface.faces.face import zoomed
from patchface.files.errors import InputError

MAX_PIXELS = 120_000_000

Source = Path | bytes | Image.Image | np.ndarray

_FORMATS = ("JPEG", "PNG", "HEIF", "AVIF", "WEBP", "BMP", "TIFF", "PPM", "GIF")
_MOST_REDUCTION, _LEAST_SIDE = 8, 960
"""A picture's longer side is not reduced below this, where a portrait's face is still large."""
_STRIP = 2**16
"""Pillow copies its pixels twice on the way out. So many at a time stay in the cache."""
_JPEG_END = b"\xff\xd9"
_JPEG_FILLER = b"".join(b"\xa5\x5a" * 32 + bytes([0xFF, restart]) for restart in range(0xD0, 0xD8))

register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


class ImageError(InputError):
    """One picture cannot be used. A job over many may go on without it."""

    def __init__(self, reason: str, name: object = "An image") -> None:
        super().__init__(f"{name}: {reason}.")
        self.reason = reason


class NoFaceError(ImageError):
    """The picture is sound, but nothing says where its face is."""


@dataclass(frozen=True)
class Picture:
    """Upright pixels in BGR order, whole or reduced: with sides 2, 4 or 8 times shorter."""

    decoded: dict[int, np.ndarray]
    """By reduction."""
    coarsest: int = 1
    jpeg: Source | None = None
    """It is decoded anew for each reduction, which is much faster than decoding it whole."""

    @classmethod
    def open(cls, source: Source, channels: str = "bgr") -> Picture:
        pixels, reduction = _read(source, channels, _MOST_REDUCTION)
        if reduction > 1:
            return cls({reduction: pixels}, reduction, source)
        return cls.of(pixels)

    @classmethod
    def of(cls, pixels: np.ndarray) -> Picture:
        return cls({1: pixels}, _reduction(pixels.shape[:2], _MOST_REDUCTION))

    def reduction(self, most: float) -> int:
        """The largest that it offers, up to `most`."""
        return min(_power_of_two(most), self.coarsest)

    def pixels(self, reduction: int = 1) -> np.ndarray:
        if reduction not in self.decoded:
            if self.jpeg is None:  # OpenCV halves several times faster than it shrinks further
                self.decoded[reduction] = zoomed(self.pixels(reduction // 2), 1 / 2)
            else:
                self.decoded[reduction] = _read(self.jpeg, "bgr", reduction)[0]
        return self.decoded[reduction]


def read_image(source: Source, channels: str = "bgr") -> np.ndarray:
    """Upright, as (height, width, 3) bytes in BGR order. `channels` is an array's own order."""
    return _read(source, channels, 1)[0]


def longer_side(path: Path) -> int:
    """From the file's header alone."""
    with _decoding(path), Image.open(path, formats=_FORMATS) as image:
        return max(image.size)


def _read(source: Source, channels: str, most: int) -> tuple[np.ndarray, int]:
    """The pixels, and their reduction."""
    if isinstance(source, np.ndarray):
        return _from_array(source, channels), 1
    with _decoding(source if isinstance(source, Path) else "An image"):
        if isinstance(source, Image.Image):
            _check_size(source)
            return _in_bgr(ImageOps.exif_transpose(source)), 1
        try:
            return _decoded(source, most)
        except OSError as error:
            if "truncated" not in str(error) or (whole := _with_end_marker(source)) is None:
                raise
            return _decoded(whole, most)


def _decoded(source: Path | bytes, most: int = 1) -> tuple[np.ndarray, int]:
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    with Image.open(file, formats=_FORMATS) as image:
        _check_size(image)
        reduction = 1
        if isinstance(image, JpegImageFile):
            reduction = _reduction(image.size, most)
            image.draft(None, (image.width // reduction, image.height // reduction))
        ImageOps.exif_transpose(image, in_place=True)
        return _in_bgr(image), reduction


def _reduction(size: Sequence[int], most: int) -> int:
    return _power_of_two(min(most, max(size) / _LEAST_SIDE, *size))


def _power_of_two(most: float) -> int:
    return 2 ** int(math.log2(max(most, 1)))


def _with_end_marker(source: Path | bytes) -> bytes | None:
    """A JPEG that lacks only that marker. If it lacks more, bytes put before it change pixels."""
    content = source if isinstance(source, bytes) else source.read_bytes()
    if not content.startswith(b"\xff\xd8"):
        return None
    ended, filled = (_decoded(content + x + _JPEG_END)[0] for x in (b"", _JPEG_FILLER))
    return content + _JPEG_END if (ended == filled).all() else None


@contextmanager
def _decoding(name: object) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        raise ImageError(f"it has more than {MAX_PIXELS:,} pixels", name) from None
    except UnidentifiedImageError:
        raise ImageError(f"it is empty, or none of {', '.join(_FORMATS)}", name) from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or str(error).strip()
        raise ImageError(f"it cannot be read ({cause})", name) from None


def _check_size(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if not image.width * image.height:
        raise UnidentifiedImageError


def _in_bgr(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I") and np.asarray(image).max() > 255:  # Pillow would clip 16 bits
        return cv2.cvtColor((np.asarray(image) >> 8).astype(np.uint8), cv2.COLOR_GRAY2BGR)
    colour = image if image.mode == "RGB" else image.convert("RGB")
    pixels, rows = np.empty((image.height, image.width, 3), np.uint8), -(-_STRIP // image.width)
    for top in range(0, image.height, rows):
        strip = colour.crop((0, top, image.width, min(top + rows, image.height)))
        cv2.cvtColor(np.asarray(strip), cv2.COLOR_RGB2BGR, pixels[top : top + rows])
    return pixels


def _from_array(image: np.ndarray, channels: str) -> np.ndarray:
    planes = np.atleast_3d(image)
    has_shape = 2 <= image.ndim <= 3 and planes.shape[2] in (1, 3, 4) and image.size
    if image.dtype != np.uint8 or not has_shape:
        found = f"{image.dtype} of shape {image.shape}"
        raise ImageError(f"it is {found}, not uint8 of height × width × 1, 3 or 4 channels")
    colour = planes.repeat(3, axis=2) if planes.shape[2] == 1 else planes[..., :3]
    if channels == "rgb":
        return cv2.cvtColor(colour, cv2.COLOR_RGB2BGR)
    return np.array(colour, order="C")
