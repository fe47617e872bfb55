import numpy as np
import pytest

from patchface.faces.alignment import TEMPLATES, Crop
from patchface.faces.patches import CANDIDATES


def test_there_are_twenty_candidates_and_the_first_is_the_whole_face():
    assert (len(set(CANDIDATES)), CANDIDATES[0]) == (20, None)


@pytest.mark.parametrize("patch", CANDIDATES[1:], ids=str)
def test_a_patch_is_centred_on_the_faces_own_landmarks(patch):
    landmarks = np.array(TEMPLATES["cascade-125x160"].points) + (6, -9)  # noqa: RUF005
    coordinates = np.float32(np.indices((160, 125))[::-1].transpose(1, 2, 0))
    cut = patch.cut(Crop(np.ascontiguousarray(coordinates), landmarks))
    assert cut.shape == coordinates.shape
    np.testing.assert_allclose(
        cut[79:81, 62].mean(axis=0), landmarks[list(patch.landmarks)].mean(axis=0), atol=0.05
    )
    np.testing.assert_allclose(cut[90, 72] - cut[80, 62], 10 * patch.scale, atol=0.05)
