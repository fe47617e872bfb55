"""A batch is the same wherever its decoded images are kept."""

import cv2
import numpy as np
import pytest
import torch
from layer_cases import image_data

from patchface.engines.torch.fed_graph import FedGraph
from patchface.engines.torch.stores import Room
from patchface.files.cache import cache_folder
from patchface.nets import sources
from patchface.nets.prototxt import parse_net

from support import noise_list

DEVICES = ["cpu", pytest.param("cuda:0", id="gpu")][: 1 + torch.cuda.is_available()]
IMAGES, SIZE = 30, 30 * 12 * 10 * 3
PLACES = {
    "on the card": Room(SIZE, SIZE, SIZE),
    "in memory": Room(SIZE - 1, SIZE, SIZE),
    "in a file": Room(SIZE - 1, SIZE - 1, SIZE),
    "as they are needed": Room(SIZE - 1, SIZE - 1, SIZE - 1),
}


def fed_graph(images, device, batch=7):
    text = image_data(images, batch, "mirror: true crop_size: 8", "shuffle: true rand_skip: 9")
    return FedGraph(parse_net(text).layer, (0,), torch.device(device), training=True)


def stream(fed, numbers, threads=3):
    tops = [fed.tops(batch, torch.float32) for batch in fed.batches(numbers, threads)]
    return [torch.cat(column).cpu() for column in zip(*tops, strict=True)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("batch", [7, 70])
def test_each_place_gives_the_same_batches(place, device, batch, tmp_path):
    images = noise_list(tmp_path, IMAGES, 12, 10)
    for index, size in ((3, (8, 30)), (20, (15, 9))):  # with a crop, Caffe takes any size
        noise = np.random.default_rng(index).integers(0, 256, (*size, 3), "u1")
        cv2.imwrite(str(tmp_path / f"{index}.png"), noise)
    fed = fed_graph(images, device, batch)
    assert place in fed.feeds[0].keep_in(PLACES[place])
    expected = stream(fed_graph(images, "cpu", batch), range(2, 40))
    assert all(map(torch.equal, stream(fed, range(2, 40)), expected, strict=True))


@pytest.mark.parametrize("place", PLACES)
def test_a_kept_image_is_not_decoded_again_and_leaves_no_file(place, tmp_path, monkeypatch):
    fed = fed_graph(noise_list(tmp_path, IMAGES, 12, 10), "cpu")
    fed.feeds[0].keep_in(PLACES[place])
    stream(fed, range(9))
    decoded, decode = [], sources._decode
    monkeypatch.setattr(sources, "_decode", lambda *x: decoded.append(x) or decode(*x))
    stream(fed, range(9, 19))
    assert len(decoded) == (70 if place == "as they are needed" else 0)
    assert not list(cache_folder("decoded").iterdir())


def test_an_image_of_another_size_is_cropped_from_all_of_itself(tmp_path):
    images = noise_list(tmp_path, 2, 12, 10)
    ramp = np.dstack([*np.indices((9, 20)), np.zeros((9, 20))]).astype("u1")
    cv2.imwrite(str(tmp_path / "1.png"), ramp)
    pixels = (stream(fed_graph(images, "cpu", 50), range(20))[0] / 0.01 + 120).round()
    windows = pixels[pixels[:, 2].abs().amax((1, 2)) == 0]
    corners = {(int(x[0].min()), int(x[1].min())) for x in windows}
    assert corners == set(np.ndindex(2, 13))
