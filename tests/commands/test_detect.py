"""`detect`, and crops that turn out to be aligned already."""

import csv
import shutil

import cv2
import numpy as np
import pytest

import patchface
from patchface.faces.alignment import TEMPLATES
from patchface.faces.reader import FaceFinder

from support import cli


@pytest.fixture(scope="module")
def portraits(shared):
    return [
        x
        for name in ("Abdullah_Gul", "Adrien_Brody")
        for x in sorted(shared.glob(f"lfw/images/{name}/*"))[:4]
    ]


def test_faces_are_listed_and_drawn_and_no_photo_is_replaced(portraits, yunet, tmp_path):
    folder = tmp_path / "photos"
    for name in ("a", "b"):
        (folder / name).mkdir(parents=True)
    tiles = [cv2.imread(x)[40:210, 55:195] for x in portraits[3:6]]
    cv2.imwrite(folder / "a/=1.png", np.hstack(tiles))
    cv2.imwrite(folder / "b/=1.png", tiles[0])
    cv2.imwrite(folder / "blank.png", tiles[0] * 0)
    (folder / "broken.jpg").write_text("no")
    for _ in range(2):  # the drawings are not taken for photos
        options = "--out", tmp_path / "f.csv", "--draw", folder, "--detector", yunet
        said = cli("detect", folder, *options).stdout
        assert "4 faces in 3 photos, of which 1 have none; 1 photos skipped" in said
    with (tmp_path / "f.csv").open() as file:
        header, *rows = csv.reader(file)
    assert header[:7] == ["photo", "x", "y", "width", "height", "score", "left_eye_x"]
    assert sorted(float(x[10]) // 140 for x in rows[:3]) == [0, 1, 2] and len(rows[0]) == 16
    assert (cv2.imread(folder / "b/=1.png") == tiles[0]).all()
    drawn = cv2.imread(folder / "a/=1.png.faces.jpg").astype(int)
    x, y, _, height = (round(float(cell)) for cell in rows[0][1:5])
    edge = drawn[y + height // 2, x - 1 : x + 2]
    assert (edge[:, 1] - edge[:, 2]).max() > 30  # the box is green
    assert (folder / "b/=1.png.faces.jpg").exists()
    assert "broken.jpg" in cli("detect", folder / "broken.jpg", *options, status=2).stderr


@pytest.fixture(scope="module")
def crops(portraits, yunet, tmp_path_factory):
    folder = tmp_path_factory.mktemp("crops")
    for photo in FaceFinder(detector=yunet).photos(portraits):
        (folder / photo.name.parent.name).mkdir(exist_ok=True)
        crop = photo.crop(TEMPLATES["arcface-112"]).image
        cv2.imwrite(folder / photo.name.parent.name / f"{photo.name.stem}.png", crop)
    return folder


def test_aligned_crops_are_not_aligned_again(crops, nets, yunet, tmp_path):
    result = cli("embed", nets[0], crops, "--detector", yunet, "--out", tmp_path / "x.npz")
    assert result.stderr.count("is aligned to arcface-112 already") == 1
    expected = patchface.embed(nets[0], crops, aligned=True).features
    assert (np.load(tmp_path / "x.npz")["features"] == expected).all()


def test_prepare_keeps_them_as_they_are_unless_told_otherwise(crops, portraits, yunet, tmp_path):
    photos = shutil.copytree(crops, tmp_path / "photos")
    for _ in range(2):  # the second time, with a photo among them
        faces = patchface.prepare(photos, tmp_path / "set", detector=yunet)
        assert (faces.template.name, faces.came_aligned) == ("arcface-112", True)
        shutil.copy(portraits[0], photos / "Abdullah_Gul/whole.jpg")
    assert "so it is not aligned" in (faces.root / "skipped.csv").read_text()
    mixed = cli("prepare", photos, "--detector", yunet, "--out", tmp_path / "mixed")
    assert "Most photos in" in mixed.stderr
    first = faces.faces()[0]
    assert (cv2.imread(faces.root / first.file) == cv2.imread(crops / first.photo)).all()
    options = "--template", "seeta-256", "--detector", yunet, "--out", tmp_path / "other"
    assert "are faces aligned to arcface-112" in cli("prepare", crops, *options).stderr


def test_photos_that_only_have_a_templates_size_are_aligned(crops, portraits, yunet, tmp_path):
    folder = shutil.copytree(crops, tmp_path / "photos")
    for portrait in portraits:
        small = cv2.resize(cv2.imread(portrait), (112, 112))
        cv2.imwrite(folder / portrait.parent.name / f"{portrait.stem}.png", small)
    faces = patchface.prepare(folder, tmp_path / "set", detector=yunet)
    assert (faces.template.name, faces.came_aligned) == ("seeta-256", False)
