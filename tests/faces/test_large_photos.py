"""A large photo is decoded and searched no more finely than its face needs."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image

from patchface.faces.alignment import TEMPLATES, align, reduced, similarity
from patchface.faces.detection import subject_of
from patchface.faces.images import ImageError, NoFaceError, Picture, read_image
from patchface.faces.reader import FaceFinder
from patchface.faces.synthetic import draw_face
from patchface.faces.yunet import open_detector

from support import SEETA

SMALL = TEMPLATES["arcface-112"]


def jpeg(pixels, orientation=1):
    image, exif, file = Image.fromarray(pixels[..., ::-1]), Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    image.save(file, "JPEG", quality=92, exif=exif)
    return file.getvalue()


def scene(shared, side):
    """The face is about two fifths of `side`."""
    picture = np.full((3000, 4000, 3), 120, np.uint8)
    photo = read_image(shared / "lfw/images/Aaron_Peirsol/Aaron_Peirsol_0001.jpg")
    picture[200 : 200 + side, 700 : 700 + side] = cv2.resize(photo, (side, side))
    return picture


@pytest.mark.parametrize("orientation", [1, 3, 6])
@pytest.mark.parametrize(
    ("size", "coarsest"), [((1919, 900), 1), ((2001, 1503), 2), ((4032, 24), 4), ((8000, 3), 2)]
)
def test_a_reduced_decoding_is_the_whole_one_shrunk(size, coarsest, orientation):
    ramps = np.random.default_rng(0).integers(60, 200, (1, 9, 3), np.uint8)
    content = jpeg(cv2.resize(ramps, size), orientation)
    whole, picture = read_image(content), Picture.open(content)
    assert (picture.coarsest, list(picture.decoded)) == (coarsest, [coarsest])
    assert Picture.open(whole).coarsest == coarsest
    small = picture.pixels(coarsest)
    assert small.shape[:2] == tuple(-(-side // coarsest) for side in whole.shape[:2])
    shrunk = cv2.resize(whole, small.shape[1::-1], interpolation=cv2.INTER_AREA)
    assert np.abs(small.astype(int) - shrunk).mean() < 4
    assert (picture.pixels() == whole).all()


def test_a_reduced_decoding_takes_and_refuses_what_a_whole_one_does():
    content = jpeg(cv2.resize(draw_face(SEETA, 1), (2000, 1000)))
    assert (Picture.open(content[:-2]).pixels(2) == Picture.open(content).pixels(2)).all()
    with pytest.raises(ImageError, match="truncated"):
        Picture.open(content[:-2000])


@pytest.mark.parametrize(("side", "decoded"), [(2500, [4]), (750, [4, 2]), (100, [4, 1])])
def test_the_face_decides_how_much_is_decoded(side, decoded, shared, yunet):
    content, detector = jpeg(scene(shared, side)), open_detector(yunet, 1)
    face = subject_of(picture := Picture.open(content), detector, "dominant")
    assert list(picture.decoded) == decoded
    assert np.abs(face.centre - (700, 200) - side / 2).max() < side / 20
    in_array = subject_of(Picture.open(read_image(content)), detector, "dominant")
    assert np.abs(face.landmarks - in_array.landmarks).max() < face.side / 50


def test_a_large_photo_without_a_face_is_searched_whole(yunet):
    picture = Picture.open(jpeg(np.zeros((200, 2000, 3), np.uint8)))
    with pytest.raises(NoFaceError):
        subject_of(picture, open_detector(yunet, 1), "main")
    assert list(picture.decoded) == [2, 1]


def test_a_crop_is_the_same_whichever_others_are_asked_for(shared, yunet):
    content, finder = jpeg(scene(shared, 1300)), FaceFinder(detector=yunet)
    together, photo = finder.photo(content).crops([SMALL, SEETA]), finder.photo(content)
    for template in (SMALL, SEETA):
        crop = photo.crop(template).image
        assert (crop == together[template].image).all()
        whole = align(read_image(content), photo.face.landmarks, template).image
        assert np.abs(crop.astype(int) - whole).mean() < 2


@pytest.mark.parametrize("border", [cv2.BORDER_CONSTANT, cv2.BORDER_REPLICATE])
@pytest.mark.parametrize("shift", [(300, 200), (-90, -120), (700, 500), (-900, 2000)])
def test_aligning_shrinks_only_what_it_reads_and_gets_the_same_pixels(shift, border):
    image = np.random.default_rng(0).integers(0, 256, (720, 900, 3), np.uint8)
    points, size = np.array(SMALL.points), (SMALL.width, SMALL.height)
    landmarks = points @ [[3, 1], [-1, 3]] + shift
    shrunk = cv2.resize(image, (300, 240), interpolation=cv2.INTER_AREA)
    matrix = similarity(reduced(landmarks, 3), points)
    expected = cv2.warpAffine(shrunk, matrix, size, borderMode=border)
    assert np.abs(align(image, landmarks, SMALL, border).image.astype(int) - expected).max() <= 2
