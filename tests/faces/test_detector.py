import cv2
import numpy as np
import onnx
import pytest

from patchface import InputError
from patchface.faces.detection import benchmark_face, detect_faces, find_face
from patchface.faces.images import NoFaceError, read_image
from patchface.faces.yunet import Detector, detector_file, open_detector


@pytest.fixture(scope="module")
def portraits(shared):
    return [read_image(path) for path in sorted(shared.glob("lfw/images/A*/*_0001.jpg"))[:30]]


def locate(yunet, image, choice="main"):
    return find_face(image, open_detector(yunet, 1), choice).landmarks


def test_the_faces_are_those_that_opencv_finds(yunet, portraits):
    ours = Detector(yunet, 1)
    theirs = cv2.FaceDetectorYN.create(str(yunet), "", (250, 250), 0.5)
    for image in portraits:
        found = [[*face.box, *face.landmarks.ravel(), face.score] for face in ours(image)]
        np.testing.assert_allclose(found, theirs.detect(image)[1], atol=0.01)


def test_a_release_whose_heads_cannot_be_joined_gives_the_same_faces(yunet, portraits, tmp_path):
    model = onnx.load(yunet)
    last = next(node for node in model.graph.node if node.output == ["cls_8"])
    last.output[0] = "positive"
    model.graph.node.append(onnx.helper.make_node("Relu", ["positive"], ["cls_8"]))
    onnx.save(model, tmp_path / "other.onnx")
    picture = np.hstack([portraits[0], cv2.resize(np.vstack(portraits[1:6]), (50, 250))])
    found = [
        [[*face.box, *face.landmarks.ravel(), face.score] for face in Detector(file, 1)(picture)]
        for file in (yunet, tmp_path / "other.onnx")
    ]
    assert len(found[0]) >= 6
    np.testing.assert_allclose(*found, atol=1e-3)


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
        face = find_face(turned, open_detector(yunet, 1), "main")
        landmarks = face.turned_back(turned, turns).landmarks
        assert np.abs(landmarks - locate(yunet, upright)).mean() < face.side / 20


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


def rolled(image, degrees):
    matrix = cv2.getRotationMatrix2D((125, 125), degrees, 1)
    return cv2.warpAffine(image, matrix, (250, 250)), matrix


@pytest.mark.parametrize("degrees", [30, 45, 75, 135, 165, 210, 315])
def test_a_rolled_face_gets_its_true_landmarks(yunet, portraits, degrees):
    errors = []
    for portrait in portraits[:12]:
        picture, matrix = rolled(portrait, degrees)
        true = locate(yunet, portrait) @ matrix[:, :2].T + matrix[:, 2]
        errors.append(np.linalg.norm(locate(yunet, picture) - true, axis=1).mean())
    assert np.median(errors) < 6 and max(errors) < 14  # of faces some 110 pixels across


def test_a_clear_upright_face_keeps_the_landmarks_that_benchmarks_give_it(yunet, portraits):
    detector = open_detector(yunet, 1)
    kept = [(locate(yunet, x) == benchmark_face(x, detector).landmarks).all() for x in portraits]
    assert np.mean(kept) > 0.85


def test_a_crop_of_24_pixels_has_a_face(yunet, portraits):
    for portrait in portraits[:10]:
        tiny = cv2.resize(portrait[55:199, 53:197], (24, 24), interpolation=cv2.INTER_AREA)
        found = (locate(yunet, tiny) + 0.5) * 6 - 0.5 + (53, 55)
        assert np.linalg.norm(found - locate(yunet, portrait), axis=1).mean() < 8


def test_food_and_plants_have_no_face(yunet, shared):
    detector = open_detector(yunet, 1)
    things = [read_image(path) for path in sorted(shared.glob("no-faces/*"))]
    assert sum(bool(detector(image)) for image in things) >= 3  # the detector alone is fooled
    for image in things:
        assert detect_faces(image, detector) == []


def test_faces_of_30_pixels_are_found_in_12_megapixels(yunet, portraits):
    """Some lie across the edges of the tiles."""
    picture = np.full((3000, 4000, 3), 120, "u1")
    corners = [(x, y) for x in (10, 925, 985, 3900) for y in (10, 985, 2900)]
    for (x, y), portrait in zip(corners, portraits, strict=False):
        small = cv2.resize(portrait[40:210, 55:195], (42, 51), interpolation=cv2.INTER_AREA)
        picture[y + 12 : y + 63, x + 17 : x + 59] = small
    faces = detect_faces(picture, open_detector(yunet, 1))
    assert len(faces) == 12
    for corner in corners:
        assert min(np.linalg.norm(face.centre - corner - 38) for face in faces) < 12


@pytest.mark.parametrize("turns", [0, 1])
def test_small_faces_are_found_that_half_the_size_does_not_show(yunet, portraits, turns):
    picture, detector = np.full((1700, 3800, 3), 120, "u1"), open_detector(yunet, 1)
    for n, portrait in enumerate(portraits[:20]):
        small = cv2.resize(portrait, (54, 54), interpolation=cv2.INTER_AREA)
        picture[336:390, 160 * n : 160 * n + 54] = small
    halved = cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    assert len(detector(halved[160:240])) < 18
    assert len(detect_faces(np.rot90(picture, turns).copy(), detector)) >= 19


def test_a_large_thing_does_not_hide_a_small_face(yunet, portraits, shared):
    picture = cv2.resize(read_image(shared / "no-faces/ice_cream.jpg"), None, fx=5, fy=5)
    detector = open_detector(yunet, 1)
    picture[120:180, 120:180] = cv2.resize(portraits[0], (60, 60), interpolation=cv2.INTER_AREA)
    assert benchmark_face(picture, detector).side > 200  # the ice cream
    assert np.abs(find_face(picture, detector, "dominant").centre - 150).max() < 12


@pytest.mark.parametrize("side", [60, 180])
def test_an_upright_bystander_does_not_hide_a_sideways_subject(yunet, portraits, side):
    for portrait in portraits[:12]:
        picture = np.zeros((600, 900, 3), "u1")
        picture[:, 150:750] = np.rot90(cv2.resize(portrait, (600, 600)))
        picture[:side, :side] = cv2.resize(portraits[20][60:190, 60:190], (side, side))
        assert np.abs(locate(yunet, picture, "dominant").mean(axis=0) - (450, 300)).max() < 80
