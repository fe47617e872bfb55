import cv2
import numpy as np
import pytest

from patchface import InputError
from patchface.faces.alignment import align
from patchface.faces.detector import Detector, detector_file
from patchface.faces.images import read_image
from patchface.faces.locating import DetectedLandmarks, NoFaceError

from support import SEETA


@pytest.fixture(scope="module")
def portraits(shared):
    return [read_image(path) for path in sorted(shared.glob("lfw/images/A*/*_0001.jpg"))[:30]]


def locate(shared, image, choice="main"):
    return DetectedLandmarks(shared / "models/yunet.onnx", choice, 1).locate("photo.jpg", image)


def test_the_faces_are_those_that_opencv_finds(shared, portraits):
    ours = Detector(shared / "models/yunet.onnx", 1)
    theirs = cv2.FaceDetectorYN.create(str(shared / "models/yunet.onnx"), "", (250, 250), 0.5)
    for image in portraits:
        found = [[*face.landmarks.ravel(), face.score] for face in ours(image)]
        np.testing.assert_allclose(found, theirs.detect(image)[1][:, 4:], atol=0.01)


def test_a_48_megapixel_close_up_has_the_same_landmarks(shared, portraits):
    large = cv2.resize(portraits[0][30:230, 50:200], None, fx=40, fy=40)
    landmarks = locate(shared, large) / 40 + (50, 30)
    assert np.abs(landmarks - locate(shared, portraits[0])).mean() < 4


def test_a_small_bystander_in_the_middle_is_central_but_not_main(shared, portraits):
    scene = np.zeros((250, 750, 3), "u1")
    scene[:, :250], scene[80:170, 330:420] = portraits[0], cv2.resize(portraits[1], (90, 90))
    assert locate(shared, scene, "main")[2, 0] < 250
    assert 330 < locate(shared, scene, "central")[2, 0] < 420


@pytest.mark.parametrize("shape", [(1, 1, 3), (300, 200, 3), (2, 5000, 3)])
def test_a_blank_picture_has_no_face(shared, shape):
    with pytest.raises(NoFaceError, match=r"photo\.jpg: no face"):
        locate(shared, np.zeros(shape, "u1"))


def test_without_a_download_the_message_says_how_to_name_a_file(tmp_path):
    with pytest.raises(InputError, match="--detector or PATCHFACE_DETECTOR"):
        detector_file()
    (tmp_path / "page.onnx").write_text("<html>")
    with pytest.raises(InputError, match="not a YuNet detector"):
        Detector(tmp_path / "page.onnx", 1)


def test_a_verdict_needs_a_face_that_stands_out(shared, portraits):
    pair = np.hstack([portraits[0], portraits[2]])
    with pytest.raises(InputError, match=r"none stands out.*--face"):
        locate(shared, pair, "dominant")
    pair[:, 250:] = 0
    pair[:110, 390:] = cv2.resize(portraits[2], (110, 110))
    assert locate(shared, pair, "dominant")[2, 0] < 250


@pytest.mark.parametrize("turns", [1, 2, 3])
@pytest.mark.parametrize("zoom", [1, 3])
def test_a_turned_photo_gives_the_upright_face(shared, portraits, turns, zoom):
    for portrait in portraits[:10]:
        upright = cv2.resize(portrait[:, 30:220], None, fx=zoom, fy=zoom)
        faces = [
            align(x, locate(shared, x), SEETA).image
            for x in (upright, np.rot90(upright, turns).copy())
        ]
        assert np.abs(faces[0].astype(int) - faces[1]).mean() < 8
