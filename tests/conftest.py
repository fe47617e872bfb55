import gc
import os
from unittest import mock

import pytest

import patchface
from patchface.calibration import guarding
from patchface.engines.caffe.build import find_caffe, is_available
from patchface.eval.report import plots, report
from patchface.eval.report.plots import training_plot
from patchface.gen.architectures import ARCHITECTURES
from patchface.inference.embedding import Embedder

from support import ROOT, draw_photos, in_pycaffe, thumbnail_net


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests touch nothing in the user's cache, and find no Caffe unless they ask for it."""
    users = dict(os.environ)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PATCHFACE_DETECTOR", raising=False)
        patch.delenv("PATCHFACE_MODELS", raising=False)
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("CAFFE", "use the fixture `caffe`")
        patch.setenv("PATCHFACE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield users


@pytest.fixture(scope="session", autouse=True)
def no_loss_plots():
    """A plot takes longer than most tests' training."""
    with mock.patch.object(plots, "training_plot", return_value=b""):
        yield


@pytest.fixture(scope="module")
def plain_reports():
    """For files that write many reports and look at no plot in them. Others draw those plots."""

    def blank(*_, **__):
        return b""

    with mock.patch.multiple(report, roc_plot=blank, distributions_plot=blank):
        yield


@pytest.fixture(scope="session", autouse=True)
def small_guards():
    """Degrading faces takes longer than the rest of a test's calibration."""
    with mock.patch.object(guarding, "_MOST_CONDITIONS", 66):
        yield


@pytest.fixture
def loss_plots(no_loss_plots, monkeypatch):
    monkeypatch.setattr(plots, "training_plot", training_plot)


@pytest.fixture(scope="session")
def installed_caffe(private_cache):
    with mock.patch.dict(os.environ, private_cache, clear=True):
        if not is_available():
            pytest.skip("stock Caffe installs on x86-64 Linux only")
        return find_caffe()


@pytest.fixture
def caffe(installed_caffe, monkeypatch):
    monkeypatch.setenv("CAFFE", str(installed_caffe.program))
    return installed_caffe


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared" / "data"
    if not (folder / "lfw" / "pairs.txt").exists():
        pytest.skip("needs LFW, YuNet and MobileFaceNet, which are not part of the project")
    return folder


@pytest.fixture(scope="session")
def yunet(shared):
    """The detector that users download."""
    return shared / "models/face_detection_yunet_2023mar.onnx"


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
def model(installed_caffe, tmp_path_factory):
    """A narrow Joint-Res with random weights."""
    folder = tmp_path_factory.mktemp("model")
    patchface.generate("joint-res", folder, settings=patchface.Settings(width=0.125, size=64))
    net, weights = folder / "deploy.prototxt", folder / "random.caffemodel"
    in_pycaffe(installed_caffe, "randomised", [(net.read_text(), str(weights))])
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


@pytest.fixture(scope="session")
def crowd(tmp_path_factory):
    """Sixteen people of three photos, and their landmarks."""
    return draw_photos(tmp_path_factory.mktemp("crowd"), people=16, each=3)


@pytest.fixture(scope="session")
def nets(tmp_path_factory):
    """Two models of different templates, whose features are thumbnails of 2×2 and 8×8."""
    folder = tmp_path_factory.mktemp("nets")
    return [
        patchface.import_model(folder / template, **thumbnail_net(folder, template, *sizes)).folder
        for template, sizes in (("arcface-112", (28, 2)), ("seeta-256", (32, 8)))
    ]


@pytest.fixture
def embedded(monkeypatch):
    """Fills with the network's name and the photo, each time that a network runs on a photo."""
    seen, rows = [], Embedder.rows

    def watched(self, networks, photos, **options):
        seen.extend((network.name, photo.name) for network in networks for photo in photos)
        return rows(self, networks, photos, **options)

    monkeypatch.setattr(Embedder, "rows", watched)
    return seen


def pytest_configure():
    """Before PyTorch loads. Its idle threads would spin, on cores that other tests are using."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no core waits for one at the end."""
    slow = ("reproduce", "published_model", "learning", "faults", "format_1", "sface", "continuing")
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in slow)
    gc.freeze()  # the libraries' objects, which each full collection would go through


def pytest_terminal_summary(terminalreporter):
    for result in terminalreporter.getreports("passed"):
        for name, text in result.user_properties:
            terminalreporter.write_line(f"{name}: {result.nodeid}: {text}")
