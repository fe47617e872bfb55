import cv2
import numpy as np
import pytest

from patchface import InputError
from patchface.faces.detection import detect_faces, find_face
from patchface.faces.images import NoFaceError, read_image
from patchface.faces.yunet import Detector, detector_file, open_detector


@pytest.fixture(scope="module")
def portraits(shared):
    return [read_image(path) for path in sorted(shared.glob("lfw/images/A*/*_0001.jpg"))[:30]]


def locate(yunet, image, choice="main"):
    return find_face(image, open_detector(yunet, 1), choice, may_turn=True).landmarks


def test_the_faces_are_those_that_opencv_finds(yunet, portraits):
    ours = Detector(yunet, 1)
    theirs = cv2.FaceDetectorYN.create(str(yunet), "", (250, 250), 0.5)
    for image in portraits:
        found = [[*face.box, *face.landmarks.ravel(), face.score] for face in ours(image)]
        np.testing.assert_allclose(found, theirs.detect(image)[1], atol=0.01)


def test_a_48_megapixel_close_up_has_the_same_landmarks(yunet, portraits):
    large = cv2.resize(portraits[0][30:230, 50:200], None, fx=40, fy=40)
    landmarks = locate(yunet, large) / 40 + (50, 30)
    assert np.abs(landmarks - locate(yunet, portraits[0])).mean() < 4


def test_a_small_bystander_in_the_middle_is_central_but_not_main(yunet, portraits):
    scene = np.zeros((250, 750, 3), "u1")
    scene[:, :250], scene[80:170, 330:420] = portraits[0], cv2.resize(portraits[1], (90, 90))
    assert locate(yunet, scene, "main")[2, 0] < 250
    assert 330 < locate(yunet, scene, "central")[2, 0] < 420


@pytest.mark.parametrize("shape", [(1, 1, 3), (300, 200, 3), (2, 5000, 3)])
def test_a_blank_picture_has_no_face(yunet, shape):
    with pytest.raises(NoFaceError, match="no face"):
        locate(yunet, np.zeros(shape, "u1"))


def test_without_a_download_the_message_says_how_to_name_a_file(tmp_path):
    with pytest.raises(InputError, match="`detector` or PATCHFACE_DETECTOR"):
        detector_file()
    (tmp_path / "page.onnx").write_text("<html>")
    with pytest.raises(InputError, match="not a YuNet detector"):
        Detector(tmp_path / "page.onnx", 1)(np.zeros((9, 9, 3), "u1"))


def test_a_verdict_needs_a_face_that_stands_out(yunet, portraits):
    pair = np.hstack([portraits[0], portraits[2]])
    with pytest.raises(InputError, match=r"none stands out.*`face='central'`"):
        locate(yunet, pair, "dominant")
    pair[:, 250:] = 0
    pair[:110, 390:] = cv2.resize(portraits[2], (110, 110))
    assert locate(yunet, pair, "dominant")[2, 0] < 250


@pytest.mark.parametrize("turns", [1, 2, 3])
@pytest.mark.parametrize("zoom", [1, 3])
def test_a_turned_photo_gives_the_upright_face(yunet, portraits, turns, zoom):
    for portrait in portraits[:10]:
        upright = cv2.resize(portrait[:, 30:220], None, fx=zoom, fy=zoom)
        turned = np.rot90(upright, turns).copy()
        face = find_face(turned, open_detector(yunet, 1), "main", may_turn=True)
        landmarks = face.turned_back(turned, turns).landmarks
        assert np.abs(landmarks - locate(yunet, upright)).mean() < face.side / 30


@pytest.mark.parametrize("turns", [0, 1])
def test_every_face_is_listed_once_in_the_pictures_own_pixels(yunet, portraits, turns):
    tiles = [cv2.resize(portraits[n][40:210, 55:195], (420, 510)) for n in (0, 2, 4)]
    picture = np.rot90(np.hstack(tiles), turns).copy()
    faces = detect_faces(picture, open_detector(yunet, 1))
    assert sorted(int(face.centre[turns] // 420) for face in faces) == [0, 1, 2]
    assert 420 < faces[0].centre[turns] < 840
    for face in faces:
        assert (np.abs(face.landmarks - face.centre) < face.size / 2).all()
        assert (face.box[3] > face.box[2]) == (not turns)
