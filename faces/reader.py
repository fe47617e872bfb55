"""From whatever a caller calls an image to the aligned crops of its one face."""

import io
import logging
import math
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import BinaryIO, TypedDict, get_args

import numpy as np

from patchface.faces.alignment import (
    Crop,
    Template,
    align,
    is_aligned_to,
    realign,
    reduced,
    shrinkage,
)
from patchface.faces.datasets.aligned_set import AlignedSet, StoredFace, enclosing_sets
from patchface.faces.datasets.landmarks import LandmarkFile, face_with
from patchface.faces.detection import Choice, benchmark_face, detect_faces, face_in, subject_of
from patchface.faces.face import Face, Rectangle
from patchface.faces.images import ImageError, NoFaceError, Picture, Source, read_image
from patchface.faces.portraits import Box, default_face, is_in_box, portrait
from patchface.faces.yunet import Detector, open_detector
from patchface.files import StrPath
from patchface.files.cache import digest, file_digest
from patchface.files.errors import InputError
from patchface.files.naming import argument

log = logging.getLogger(__name__)

type Image = StrPath | Source | BinaryIO | Face
"""A path, encoded bytes, an open file, a Pillow image, an array of bytes, or a detected face."""

_STAMP = (480, 240, 1280), 120
"""Part of format 1 of aligned sets, which keep their faces when the search is improved."""


class FaceOptions(TypedDict, total=False):
    """The keyword arguments with which any command is told how to find faces."""

    landmarks: StrPath | None
    detector: StrPath | None
    aligned: bool


@dataclass(frozen=True)
class FaceFinder:
    landmarks: StrPath | None = None
    """A file that gives each photo's, in place of the detector."""
    detector: StrPath | None = None
    aligned: bool = False
    """The images are aligned faces already."""
    face: Choice = "main"
    channels: str = "bgr"
    """The order of colours in arrays."""
    default_crop: bool = False
    """Take the middle of a photo in which no face is found."""
    upright: bool = False
    """Each photo has an upright face in its middle, as in a published benchmark."""
    threads: int | None = None
    _noticed: set[Template] = field(default_factory=set, init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.face not in get_args(Choice):
            raise InputError(f"{argument('face')} is one of: {', '.join(get_args(Choice))}.")
        if self.channels not in ("bgr", "rgb"):
            raise InputError(f"The channels of arrays are bgr or rgb, not {self.channels!r}.")

    @cached_property
    def yunet(self) -> Detector:
        return open_detector(self.detector, self.threads)

    @cached_property
    def landmark_file(self) -> LandmarkFile | None:
        return LandmarkFile(Path(self.landmarks)) if self.landmarks else None

    def notice_aligned(self, name: object, template: Template) -> None:
        if template not in self._noticed:
            self._noticed.add(template)
            log.info(
                "%s is aligned to %s already. Such faces are taken as they are, and %s would "
                "spare the search.",
                *(name, template.name, argument("aligned", True)),
            )

    def photos(self, images: Iterable[Image], *, for_patches: bool = False) -> list[Photo]:
        """Each image with what is known of its face. One that is given twice is one Photo.

        A face in an aligned set gets its own landmarks only `for_patches`, which need them.
        """
        keys, photos, given = [], dict[Path | int, Photo](), []
        for number, image in enumerate(images, 1):
            given.append(image)  # so that its id is not used again
            image = _as_path(image)
            keys.append(key := image if isinstance(image, Path) else id(image))
            if key not in photos:
                photos[key] = self.photo(image, number)
        paths = [key for key in photos if isinstance(key, Path)]
        for path, aligned_set in enclosing_sets(paths).items():
            stored = aligned_set.landmarks_of(path) if for_patches else None
            photos[path] = Photo(path, path, self, stored, aligned_set=aligned_set)
        raw = [path for path in paths if not photos[path].is_aligned]
        if raw and self.landmark_file:
            for path, points in self.landmark_file.landmarks_of(raw).items():
                photos[path].landmarks = points
        return [photos[key] for key in keys]

    def photo(self, image: Image, number: int = 1) -> Photo:
        name = f"Image {number}"
        if isinstance(image := _as_path(image), Path):
            return Photo(image, image, self)
        if isinstance(image, Face):
            if image.image is None:
                raise InputError(f"{name} is a Face without its picture, which `detect` gives it.")
            return Photo(image.image, name, FaceFinder(), face=image)
        if isinstance(image, bytearray | memoryview):
            return Photo(bytes(image), name, self)
        if isinstance(image, Source):
            return Photo(image, name, self)
        if isinstance(image, io.TextIOBase) or not hasattr(image, "read"):
            raise InputError(
                f"{name} is {type(image).__name__}, not a path, bytes, a file open in binary mode, "
                "a Pillow image, an array or a detected face."
            )
        if isinstance(image, io.IOBase) and image.seekable():
            image.seek(0)
        return Photo(image.read(), name, self)


@dataclass(eq=False)
class Photo:
    """One picture in a job. Its face is searched for once, however many networks ask for it."""

    source: Source
    name: Path | str
    finder: FaceFinder
    landmarks: np.ndarray | None = None
    """From a landmark file, or from its aligned set."""
    aligned_set: AlignedSet | None = None
    warp_from: Template | None = None
    """It is aligned to this template, and is warped to any other that is asked for."""
    box: Box | None = None
    """It is framed about this as LFW's photos are, before the detector looks."""
    region: Rectangle | None = None
    """Which of its faces is meant, by that face's own box."""
    optional: bool = False
    """If it cannot be used, the job goes on."""
    failure: str = ""
    """Why it could not be used."""
    face: Face | None = None
    kept_crops: dict[Template, Crop] = field(default_factory=dict)

    @property
    def is_aligned(self) -> bool:
        return bool(self.finder.aligned or self.aligned_set or self.warp_from)

    @property
    def has_default_crop(self) -> bool:
        return self.face is not None and math.isnan(self.face.box[0])

    @cached_property
    def content_digest(self) -> str:
        """Of a file or of encoded bytes. A file that cannot be read has its name instead."""
        if isinstance(self.source, Path):
            is_readable = os.access(self.source, os.R_OK) and self.source.is_file()
            return file_digest(self.source) if is_readable else str(self.source)
        return sha256(self.source).hexdigest()  # type: ignore[arg-type]

    @property
    def face_digest(self) -> str:
        """The same for a photo and its copy, but not for two faces of one photo."""
        return digest(self.content_digest, self.region) if self.region else self.content_digest

    @property
    def search_key(self) -> object:
        """What decides its landmarks, apart from its content. Aligned sets store its digest."""
        finder = self.finder
        if self.is_aligned or finder.landmarks:
            points = None if self.landmarks is None else self.landmarks.tolist()
            return (points, self.region) if self.region else points
        return finder.yunet.digest, self.region or finder.face, not finder.upright, *_STAMP

    def read(self) -> np.ndarray:
        if self.face and self.face.image is not None:  # shared by all the faces of a picture
            return self.face.image
        with self._named():
            image = read_image(self.source, self.finder.channels)
        return portrait(image, self.box) if self.box else image

    def each_face(self) -> list[Photo]:
        """One for every face in it, the most prominent first. Given landmarks describe only one."""
        if self.face or self.is_aligned or self.finder.landmarks:
            return [self]
        image = self.read()
        faces = detect_faces(image, self.finder.yunet)
        return [replace(self, face=replace(face, image=image)) for face in faces]

    def crop(self, template: Template) -> Crop:
        return self.crops([template])[template]

    def crops(self, templates: Collection[Template]) -> dict[Template, Crop]:
        """Its face, aligned to each template, from one decoding."""
        if self.kept_crops.keys() >= set(templates):
            return self.kept_crops
        with self._named():
            picture = self._picture()
            if self.is_aligned:
                return {x: self._as_aligned(picture.pixels(), x) for x in templates}
            self.face = self.face or self._find(picture)
            return {x: self._aligned(picture, self.face.landmarks, x) for x in templates}

    def check_template(self, template: Template) -> None:
        if self.aligned_set:
            self.aligned_set.require(self.warp_from or template, "the model")

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except ImageError as error:
            raise type(error)(error.reason, self.name) from None

    def _picture(self) -> Picture:
        """Only a search for the subject can begin with less than the whole."""
        finder, is_shared = self.finder, self.face and self.face.image is not None
        if is_shared or self.box or self.region or self.is_aligned or finder.landmarks:
            return Picture({1: self.read()})
        return Picture.open(self.source, finder.channels)

    def _find(self, picture: Picture) -> Face:
        finder = self.finder
        try:
            if finder.landmarks:
                return face_with(self.landmarks, picture.pixels(), self.region)
            if self.region:
                return face_in(picture.pixels(), finder.yunet, self.region)
            if finder.upright:
                face = benchmark_face(picture.pixels(), finder.yunet)
            else:
                face = subject_of(picture, finder.yunet, finder.face)
            if self.box and not is_in_box(face, picture.pixels()):
                raise NoFaceError("no face was found in its box")
        except NoFaceError:
            if not finder.default_crop:
                raise
            return default_face(picture.pixels())
        return face

    def _aligned(self, picture: Picture, landmarks: np.ndarray, template: Template) -> Crop:
        reduction = picture.reduction(shrinkage(landmarks, template))
        image = picture.pixels(reduction)
        if not self.finder.landmarks and is_aligned_to(template, image, landmarks):
            self.finder.notice_aligned(self.name, template)
            return Crop(image, landmarks)
        return align(image, reduced(landmarks, reduction), template)

    def _as_aligned(self, image: np.ndarray, template: Template) -> Crop:
        self.check_template(template)
        given, (height, width) = self.warp_from or template, image.shape[:2]
        if (width, height) != (given.width, given.height):
            raise ImageError(f"it is {width}×{height}, so it is not aligned to {given.name}")
        crop = Crop(image, np.array(given.points) if self.landmarks is None else self.landmarks)
        self.face = Face((0, 0, width, height), crop.landmarks)
        return crop if given == template else realign(crop, template)


def _as_path(image: Image) -> Source | BinaryIO | Face:
    if isinstance(image, str | PathLike) and not isinstance(image, Path):  # parsing again is slow
        return Path(image)
    return image


def stored_photos(aligned_set: AlignedSet, faces: Sequence[StoredFace]) -> list[Photo]:
    """Some faces of an aligned set, with their own landmarks."""
    finder, paths = FaceFinder(), [aligned_set.root / face.file for face in faces]
    return [
        Photo(path, path, finder, np.reshape(face.landmarks, (5, 2)), aligned_set)
        for path, face in zip(paths, faces, strict=True)
    ]
