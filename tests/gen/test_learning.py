"""What is generated learns."""

import re
import shutil

import cv2
import numpy as np
import pytest

import patchface
from patchface.gen.architectures import ARCHITECTURES
from patchface.gen.recipes import RESNET
from patchface.nets.weights import read_weights

from support import set_fields


def uncompressed(faces, folder):
    """A copy with the same names and pixels. Caffe decodes each face anew at every step."""
    for path in shutil.copytree(faces.root, folder).glob("images/*/*"):
        path.write_bytes(cv2.imencode(".bmp", cv2.imread(path))[1])
    return folder


def narrow(architecture, faces, folder, **settings):
    settings = {"width": 0.125, "size": 48, "batch": 12} | settings
    data = uncompressed(faces, folder / "faces")
    patchface.generate(architecture, folder, data=data, settings=patchface.Settings(**settings))
    return folder / "solver.prototxt", folder / "finetune_solver.prototxt"


def test_each_architecture_overfits_a_tiny_set(caffe, architecture, sets, tmp_path):
    # Nets without BatchNorm need more steps, and Joint-Alex has two dropouts in a row.
    faces, steps = sets[architecture], 150 if ARCHITECTURES[architecture].recipe is RESNET else 250
    steps = 600 if architecture == "joint-alex" else steps
    solver, _ = narrow(
        architecture, faces, tmp_path, iterations=steps, size=67 if "alex" in architecture else 48
    )
    # The test phase is pointed at the training faces, where dropout and stale statistics show.
    net = tmp_path / "train_val.prototxt"
    net.write_text(net.read_text().replace("val.txt", "train.txt"))
    patchface.train(set_fields(solver, test_iter=faces.images, test_interval=steps), engine="caffe")
    log = (tmp_path / "snapshots/softmax.log").read_text()
    accuracies = [float(x) for x in re.findall(r"Test net output .*accuracy = (\S+)", log)]
    assert len(accuracies) == (3 if "separate" in architecture else 1)
    assert min(accuracies) > 0.95


@pytest.mark.parametrize("stock_layers", [False, True])
def test_centre_loss_moves_its_centres_and_shrinks_each_person(
    caffe, stock_layers, faces, tmp_path
):
    softmax, centre = narrow("resnet18", faces, tmp_path, stock_layers=stock_layers, iterations=150)
    first = patchface.train(softmax, engine="caffe")
    second = patchface.train(centre, engine="caffe", weights=[first])
    spreads = []
    for weights in (first, second):
        model = patchface.import_model(
            tmp_path / weights.stem,
            net=tmp_path / "deploy.prototxt",
            weights=weights,
            template="seeta-256",
            channels="bgr",
            mean=127.5,
            scale=1 / 128,
        )
        features = patchface.embed(model.folder, faces.root).features.reshape(6, 4, -1)
        spreads.append(features.var(axis=1).sum() / 6)
    assert spreads[1] < 0.7 * spreads[0]
    (centres,) = read_weights(second)["centres" if stock_layers else "centre_loss"]
    distances = np.linalg.norm(centres[:, None] - features.mean(axis=1), axis=2)
    assert distances.argmin(axis=1).tolist() == list(range(6))


def test_stock_layers_train_as_the_python_crop_does(caffe, faces, tmp_path):
    trained = []
    for stock_layers in (False, True):
        folder = tmp_path / str(stock_layers)
        solver, _ = narrow("joint-res", faces, folder, stock_layers=stock_layers, iterations=2)
        has_python = ['"Python"' in path.read_text() for path in folder.glob("*train_val.prototxt")]
        assert has_python == [not stock_layers] * 2
        assert '"Python"' not in (folder / "deploy.prototxt").read_text()
        trained.append(read_weights(patchface.train(solver, engine="caffe")))
    for name, blobs in trained[0].items():
        np.testing.assert_allclose(trained[1][name][0], blobs[0], rtol=1e-4, atol=1e-6)
