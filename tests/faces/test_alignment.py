import cv2
import numpy as np
import pytest

from patchface import InputError
from patchface.faces.alignment import align, similarity
from patchface.faces.datasets.landmarks import LandmarkFile
from patchface.faces.datasets.orl import repaired
from patchface.faces.synthetic import draw_face

from support import SEETA

POINTS = np.array(SEETA.points)


def test_the_similarity_is_the_least_squares_one():
    source = POINTS[:, ::-1] * (0.4, -0.4) + np.random.default_rng(0).normal(50, 3, (5, 2))
    rows = [row for x, y in source for row in ([x, -y, 1, 0], [y, x, 0, 1])]
    a, b, across, down = np.linalg.lstsq(rows, POINTS.ravel())[0]
    np.testing.assert_allclose(similarity(source, POINTS), [[a, -b, across], [b, a, down]])


def test_a_large_face_is_neither_shifted_nor_aliased():
    face = draw_face(SEETA, 0) // 2 + 60
    large = cv2.resize(face, None, fx=9, fy=9, interpolation=cv2.INTER_NEAREST)
    noisy = np.uint8(large + np.random.default_rng(0).integers(-50, 51, large.shape))
    aligned = align(noisy, (POINTS + 0.5) * 9 - 0.5, SEETA)
    assert np.abs(aligned.image.astype(int) - face).mean() < 4
    np.testing.assert_allclose(aligned.landmarks, POINTS)


def landmarks_in(tmp_path, text, photos=("a/1.jpg",)):
    (tmp_path / "landmarks").write_text(text)
    return LandmarkFile(tmp_path / "landmarks").landmarks_of(
        [tmp_path / "photos" / x for x in photos]
    )


def line(name, values=POINTS):
    return " ".join([name, *map(str, values.ravel())]) + "\n"


@pytest.mark.parametrize(
    "text",
    [
        line("a/1.jpg"),
        line(".\\photos\\a\\1.jpg") + line("b/1.jpg", POINTS + 1),
        "name x1 x2 x3 x4 x5 y1 y2 y3 y4 y5\n" + line("1.jpg", POINTS.T),
    ],
)
def test_landmarks_find_their_photo(text, tmp_path):
    (found,) = landmarks_in(tmp_path, text).values()
    np.testing.assert_allclose(found, POINTS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (line("1.jpg"), "fits both"),
        (line("a/1.jpg") + line("a/1.jpg", POINTS + 1), "line 2: line 1 gives other landmarks"),
        (line("a/1.jpg", POINTS.T), "does not describe faces"),
        (line("a/1.jpg", POINTS[:, ::-1]), "does not describe faces"),
        ("a/1.jpg,1,2,3", "found 3 numbers"),
        (line("c/2.jpg"), "names none of these photos"),
    ],
)
def test_unclear_landmarks_are_refused(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        landmarks_in(tmp_path, text, ["a/1.jpg", "b/1.jpg"])


def test_sample_faces_with_converted_line_ends_are_restored():
    pixels = np.random.default_rng(0).integers(0, 13, (112, 92), "u1")
    pgm = b"P5\n92 112\n255\n" + pixels.tobytes()
    assert (repaired(pgm) == pixels).all()
    assert (repaired(pgm.replace(b"\n", b"\r\n")) == pixels).all()
