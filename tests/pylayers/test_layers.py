"""The Python layers, inside real pycaffe."""

import numpy as np
import pytest
from layer_cases import centre_loss, crop_data, fed, layer

from support import in_pycaffe

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.normal(size=(2, 2, 5, 4))
FEATURES, LABELS, CENTRES = RANDOM.normal(size=(5, 3)), [2, 0, 2, 2, 1], RANDOM.normal(size=(4, 3))


def cropped(caffe, *window):
    squares = layer(
        "Reduction", "loss_weight: 0.5 reduction_param { operation: SUMSQ }", "y", "loss"
    )
    net = fed("x", IMAGES) + crop_data(*window) + squares
    return in_pycaffe(caffe, "gradients", net, {"x": IMAGES.tolist()}, {}, "x")


def pulled(caffe, labels=LABELS, passes=1):
    net = fed("x", FEATURES) + fed("label", labels) + centre_loss(4, 0.3)
    inputs = {"x": FEATURES.tolist(), "label": labels}
    return in_pycaffe(caffe, "gradients", net, inputs, {"centre": CENTRES.tolist()}, "x", passes)


def test_crop_data_takes_x_as_the_column_and_passes_the_gradient_check(caffe):
    result = cropped(caffe, 1, 2, 2, 3)
    np.testing.assert_allclose(result["blobs"]["y"], IMAGES[..., 2:5, 1:3], atol=1e-6)
    np.testing.assert_allclose(result["analytic"], result["numeric"], atol=1e-3)
    assert np.count_nonzero(result["analytic"]) == 2 * 2 * 3 * 2


@pytest.mark.parametrize("window", [(3, 0, 2, 2), (0, 3, 2, 3), (-1, 0, 2, 2), (0, 0, 0, 2)])
def test_a_window_outside_the_image_is_an_error(caffe, window):
    with pytest.raises(RuntimeError, match="outside the 4x5 image"):
        cropped(caffe, *window)


def test_centre_loss_has_its_value_and_passes_the_gradient_check(caffe):
    result = pulled(caffe)
    expected = np.square(FEATURES - CENTRES[LABELS]).sum() / (2 * 5)
    assert result["blobs"]["centre"] == pytest.approx([expected], rel=1e-5)
    np.testing.assert_allclose(result["analytic"], result["numeric"], atol=1e-4)


@pytest.mark.parametrize("passes", [1, 2])
def test_centres_follow_the_authors_rule_and_accumulate(caffe, passes):
    own = [FEATURES[np.equal(LABELS, label)] for label in range(4)]
    rule = [(centre - x).sum(axis=0) / (len(x) + 1) for centre, x in zip(CENTRES, own, strict=True)]
    diff = pulled(caffe, passes=passes)["diffs"]["centre"]
    np.testing.assert_allclose(diff, passes * np.array(rule), atol=1e-5)


@pytest.mark.parametrize("label", [-1, 4])
def test_a_label_without_a_centre_is_an_error(caffe, label):
    with pytest.raises(RuntimeError, match="label outside 0 to 3"):
        pulled(caffe, [0, 1, 2, 3, label])
