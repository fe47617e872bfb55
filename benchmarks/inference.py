"""One aligned face through each paper-size net on one core, in every engine and in its peers."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import cv2
import numpy as np
import onnxruntime
import torch

import patchface
from patchface.engines.onnx.runtime import has_bf16
from patchface.engines.torch.blobs import Blobs
from patchface.faces.probes import probe
from patchface.gen.architectures import ARCHITECTURES
from patchface.gen.recipes import MEAN, SCALE
from patchface.model import Model
from patchface.nets.graph import build_graph
from patchface.nets.prototxt import read_net
from patchface.nets.weights import write_weights
from patchface.runtime import Runtime, open_net

_ROUNDS, _CALLS = 7, 3


def table(architectures: list[str], scratch: Path) -> Iterator[list[str]]:
    runtimes = {"Caffe": Runtime("caffe", threads=1), "fp32": Runtime(precision="fp32", threads=1)}
    if has_bf16():
        runtimes["bf16"] = Runtime(precision="bf16", threads=1)
    runtimes["PyTorch"] = Runtime("torch", threads=1)
    yield ["ms a face", *runtimes, "ONNX Runtime", "OpenCV DNN", "fp32's error"]
    for name in architectures:
        model = untrained_model(name, scratch / name)
        face = model.preprocessing([probe(model.preprocessing.template, 0)])
        with ExitStack() as stack:
            nets = {k: stack.enter_context(open_net(model, v)) for k, v in runtimes.items()}
            calls: dict[str, Callable[[], np.ndarray]] = {
                engine: partial(net, face) for engine, net in nets.items()
            }
            times = _side_by_side(
                calls | _peers(patchface.export(model.folder, scratch / "x.onnx")[0], face)
            )
            reference = calls["Caffe"]()
            error = np.abs(calls["fp32"]() - reference).max() / np.abs(reference).max()
        caffe = times.pop("Caffe")
        cells = [f"{ms:.1f} ({caffe / ms:.1f}×)" for ms in times.values()]
        yield [name, f"{caffe:.1f}", *cells, f"{error:.0e}"]


def untrained_model(architecture: str, folder: Path) -> Model:
    patchface.generate(architecture, folder)
    graph, blobs = (
        build_graph(read_net(folder / "deploy.prototxt").layer),
        Blobs(torch.device("cpu")),
    )
    blobs.add(graph, {})
    weights = blobs.weights()
    for node in graph.nodes:
        if node.kind == "BatchNorm":  # unit variance, where a new layer has none
            weights[node.name][1][:] = weights[node.name][2][:] = 1
    write_weights(folder / "random.caffemodel", graph, weights)
    return patchface.import_model(
        folder / "model",
        net=folder / "deploy.prototxt",
        weights=folder / "random.caffemodel",
        template=ARCHITECTURES[architecture].template,
        channels="bgr",
        mean=MEAN,
        scale=SCALE,
    )


def _peers(onnx: Path, face: np.ndarray) -> dict[str, Callable[[], np.ndarray]]:
    """Other runtimes on the exported file, at their defaults but for the one core."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(onnx, options, ["CPUExecutionProvider"])
    cv2.setNumThreads(1)
    opencv = cv2.dnn.readNetFromONNX(str(onnx))

    def in_opencv() -> np.ndarray:
        opencv.setInput(face)
        return opencv.forward()

    return {"ONNX Runtime": lambda: session.run(None, {"data": face})[0], "OpenCV DNN": in_opencv}


def _side_by_side(calls: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Median milliseconds. The engines take turns, so that a busy moment slows them all alike."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(_ROUNDS):
        for name, call in calls.items():
            call()
            for _ in range(_CALLS):
                began = time.perf_counter()
                call()
                samples[name].append(time.perf_counter() - began)
    return {name: 1000 * median(seconds) for name, seconds in samples.items()}
