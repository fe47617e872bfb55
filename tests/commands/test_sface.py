"""A first verdict with no set-up, and the guard on real faces."""

import json
import os
import shutil
import threading
from functools import partial
from hashlib import sha256
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import combinations

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest

import patchface
from patchface import InputError, Runtime
from patchface.engines.onnx.runtime import OpenVinoNet
from patchface.eval.agreement import drift

from support import cli, relative_error

FILE = "face_recognition_sface_2021dec_int8bq.onnx"
PATH = f"opencv/opencv_zoo/resolve/main/models/face_recognition_sface/{FILE}"
FP32 = Runtime(precision="fp32")


@pytest.fixture
def published(shared, monkeypatch):
    monkeypatch.setenv("PATCHFACE_MODELS", str(shared / "models"))


@pytest.fixture(scope="module")
def people(shared):
    folders = (sorted(x.iterdir()) for x in sorted(shared.glob("lfw/images/B*")))
    return [photos[:2] for photos in folders if photos[1:]][:24]


def test_without_the_file_the_message_gives_its_address(tmp_path, monkeypatch):
    monkeypatch.setenv("PATCHFACE_CACHE", str(tmp_path))
    said = cli("verify", "sface", "a.jpg", "b.jpg", status=2).stderr
    assert f"Fetch https://huggingface.co/{PATH} into" in said and "PATCHFACE_MODELS" in said
    (tmp_path / FILE).write_text("<html>")
    monkeypatch.setenv("PATCHFACE_MODELS", str(tmp_path))
    with pytest.raises(InputError, match="is not the published file"):
        patchface.load("sface")


def test_a_folder_of_that_name_comes_first(nets, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(nets[0], tmp_path / "sface").parent)
    assert patchface.load("sface").digest == patchface.load(nets[0]).digest


class Hub(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", '"1"')
        super().end_headers()

    def log_message(self, *_):
        pass


def test_the_download_is_announced_checked_and_kept(shared, yunet, people, tmp_path):
    (served := tmp_path / "hub" / PATH).parent.mkdir(parents=True)
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Hub, directory=tmp_path / "hub"))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    own = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_OFFLINE": "0"}
    own |= {"PATCHFACE_CACHE": str(tmp_path / "cache"), "HF_HOME": str(tmp_path / "home")}
    own |= {"HF_HUB_ETAG_TIMEOUT": "10"}  # a huge one in the environment overflows in the client
    verify = partial(cli, "verify", "sface", *people[0], "--detector", yunet, env=os.environ | own)
    served.write_text("<html>")
    assert "does not match its checksum" in verify(status=2).stderr
    served.write_bytes(content := (shared / "models" / FILE).read_bytes())
    first = verify()
    server.shutdown()
    assert sha256(content).hexdigest() in first.stderr and "Apache-2.0" in first.stderr
    again = verify()
    assert first.stdout.startswith("same") and (again.stdout, again.stderr) == (first.stdout, "")


def test_it_gives_the_published_files_embeddings_on_every_core(published, shared, people):
    model = patchface.load("sface", runtime=FP32)
    photos = model.photos(x for x, _ in people)
    crops = [x.crop(model.networks[0].preprocessing.template).image for x in photos]
    net = onnx.load(shared / "models" / FILE)
    del net.graph.input[1:]
    net.ir_version = 10
    session = onnxruntime.InferenceSession(net.SerializeToString())
    batch = np.float32(crops)[:, None, ..., ::-1].transpose(0, 1, 4, 2, 3)
    expected = np.vstack([session.run(None, {"data": x.copy()})[0] for x in batch])
    assert relative_error(model.embed(x for x, _ in people)[:, :128], expected) < 1e-4


def test_its_int8_net_is_near_and_is_one_on_any_number_of_streams(published):
    (network,) = patchface.load("sface", runtime=Runtime(precision="int8")).networks
    faces, shape = network.preprocessing.synthetic(4), network.preprocessing.shape
    exact = OpenVinoNet(network.serialised("fp32"), shape, "fp32", 1, 1)(faces)
    for callers in (1, 2, 2, 2, 2):
        found = OpenVinoNet(network.serialised("int8"), shape, "int8", 2, callers)(faces)
        assert 0.01 < drift(exact, found) < 0.2


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_blurred_strangers_are_not_the_same_and_good_pairs_are(precision, published, people):
    model = patchface.load("sface", face="central", runtime=Runtime(precision=precision))
    assert sum(map(bool, model.verify_pairs(people))) >= 23
    blurred = [cv2.GaussianBlur(cv2.imread(x), (0, 0), 7) for x, _ in people]
    verdicts = [
        x for x in model.verify_pairs(combinations(blurred, 2), missing="none") if x is not None
    ]
    assert sum(x.outcome == "unsure" for x in verdicts) > 20
    assert sum(x.same for x in verdicts) <= 1


def test_a_normalised_row_is_refused_and_a_deleted_part_of_the_cache_returns(published, people):
    patchface.load("sface").networks[0].files[0].unlink()
    a, b = (model := patchface.load("sface")).embed(people[0])
    assert model.compare(a, b)
    with pytest.raises(InputError, match="scaled to length 1"):
        model.compare(a, b / np.linalg.norm(b))


def test_things_get_no_verdict(published, shared):
    things = shared / "no-faces/bagel.jpg", shared / "no-faces/ice_cream.jpg"
    said = json.loads(cli("verify", "sface", *things, "--json", status=2).stdout)
    assert said == {"error": f"{things[0]}: no face was found in it."}


def test_it_teaches_and_can_be_calibrated_anew(published, people, faces, tmp_path):
    settings = patchface.Settings(width=0.125, size=48)
    patchface.generate("resnet18", tmp_path, data=faces.root, settings=settings, teacher="sface")
    assert np.load(tmp_path / "teacher/embeddings.npy").shape == (24, 128)
    lines = (f"{x},{x.parent.name}\n" for pair in people[:8] for x in pair)
    (tmp_path / "list").write_text("".join(lines))
    before = patchface.load("sface").calibration
    own = patchface.calibrate(
        "sface", tmp_path / "list", tmp_path / "own", mirror=False, runtime=FP32
    )
    assert own.calibration["people"] == 8 and patchface.load("sface").calibration == before


def test_a_wrong_scale_is_found_out(shared, yunet, people, tmp_path):
    options = {"template": "arcface-112", "channels": "rgb", "mean": 127.5, "scale": 1 / 128}
    model = patchface.import_model(tmp_path / "m", onnx=shared / "models" / FILE, **options)
    (tmp_path / "list").write_text(
        "".join(f"{x},{x.parent.name}\n" for pair in people for x in pair)
    )
    with pytest.raises(InputError, match="likely cause is the preprocessing"):
        patchface.calibrate(model, tmp_path / "list", model, detector=yunet)
    assert not patchface.load(model).scorers
