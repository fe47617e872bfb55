import os

import pytest

import patchface
from patchface.engines.caffe.build import find_caffe, is_available
from patchface.gen.architectures import ARCHITECTURES

from support import ROOT, draw_photos, in_pycaffe


@pytest.fixture(scope="session", autouse=True)
def private_cache(request, tmp_path_factory):
    """Tests use the installed Caffe, and nothing else in the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PATCHFACE_DETECTOR", raising=False)
        patch.setenv("HF_HUB_OFFLINE", "1")
        if is_available():
            patch.setenv("CAFFE", str(find_caffe().program))
        else:
            patch.delenv("CAFFE", raising=False)
        patch.setenv("PATCHFACE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def caffe(private_cache):
    if "CAFFE" not in os.environ:
        pytest.skip("stock Caffe installs on x86-64 Linux only")
    return find_caffe()


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared" / "data"
    if not (folder / "lfw" / "pairs.txt").exists():
        pytest.skip("needs LFW, YuNet and MobileFaceNet, which are not part of the project")
    return folder


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Six people of four photos, and their landmarks."""
    return draw_photos(tmp_path_factory.mktemp("photos"))


@pytest.fixture(scope="session")
def faces(photos, tmp_path_factory):
    folder, landmarks = photos
    out = tmp_path_factory.mktemp("faces")
    return patchface.prepare(folder, out, landmarks=landmarks, hold_out=0)


@pytest.fixture(scope="session")
def sets(photos, faces, tmp_path_factory):
    """For each architecture, the faces aligned as it needs them."""
    folder, landmarks = photos
    out = tmp_path_factory.mktemp("oblong")
    oblong = patchface.prepare(folder, out, template="cascade-125x160", landmarks=landmarks)
    by_template = {found.template.name: found for found in (faces, oblong)}
    return {name: by_template[design.template] for name, design in ARCHITECTURES.items()}


@pytest.fixture(params=ARCHITECTURES)
def architecture(request):
    return request.param


@pytest.fixture(scope="session")
def model(caffe, tmp_path_factory):
    """A narrow Joint-Res with random weights."""
    folder = tmp_path_factory.mktemp("model")
    patchface.generate("joint-res", folder, settings=patchface.Settings(width=0.125, size=64))
    net, weights = folder / "deploy.prototxt", folder / "random.caffemodel"
    in_pycaffe(caffe, "randomised", [(net.read_text(), str(weights))])
    return patchface.import_model(
        folder / "narrow",
        net=net,
        weights=weights,
        template="seeta-256",
        channels="bgr",
        mean=127.5,
        scale=1 / 128,
    )


@pytest.fixture(params=["caffe", "torch"])
def engine(request):
    if request.param == "caffe":
        request.getfixturevalue("caffe")
    return request.param


@pytest.fixture(scope="session")
def mobilefacenet(shared, tmp_path_factory):
    return patchface.import_model(
        tmp_path_factory.mktemp("mobilefacenet"),
        net=shared / "models/mobilefacenet/deploy.prototxt",
        weights=shared / "models/mobilefacenet/weights.caffemodel",
        template="arcface-112",
        channels="rgb",
        mean=127.5,
        scale=1 / 128,
    ).folder
