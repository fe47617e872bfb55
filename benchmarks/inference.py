"""One aligned face through each paper-size net on one core, in every engine and in its peers."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import cv2
import numpy as np
import onnxruntime

from benchmarks.bench import Bench, brief, side_by_side
from benchmarks.pages import Table
from patchface.engines.onnx.lowering import lower
from patchface.engines.onnx.quantising import Quantiser
from patchface.engines.onnx.runtime import OpenVinoNet, has
from patchface.faces.probes import probe
from patchface.model import Model
from patchface.nets.costs import multiply_adds
from patchface.nets.deploy import embedding_graph, feature_blob
from patchface.nets.prototxt import parse_net
from patchface.runtime import Runtime, open_net

_PEERS = ("ONNX Runtime", "OpenCV DNN", "PyTorch")
_EXPORT = "ONNX Runtime on our int8"
_IDEAL_LAYER = """layer { name: "%d" type: "Convolution" bottom: "%d" top: "%d"
    convolution_param { num_output: 256 kernel_size: 3 bias_term: false } }"""


def tables(bench: Bench) -> list[Table]:
    precisions = [name for name in ("fp32", "bf16", "int8") if has(name)]
    best, peaks = precisions[-1], _peaks(precisions)
    columns = ["Caffe", *precisions, *_PEERS, *[_EXPORT] * (best == "int8")]
    timings = [["ms a face", *columns]]
    ratios = [
        [
            "Times as fast",
            *(f"{x} against {y}" for y in ("Caffe", "the best other") for x in (best, "fp32")),
            "fp32's error",
        ]
    ]
    shares = [
        [
            "Share of the peak",
            "G multiply-adds",
            *(f"{x}: {peaks[x] / 1e9:.0f} G a second" for x in precisions),
        ]
    ]
    for name in bench.architectures:
        model = bench.model(name)
        times, error = _timed(model, precisions)
        rivals = times["Caffe"], min(times[peer] for peer in _PEERS)
        work = sum(map(multiply_adds, model.graph.nodes))
        timings.append([name, *(brief(times[column]) for column in columns)])
        ratios.append(
            [name, *(f"{y / times[x]:.1f}" for y in rivals for x in (best, "fp32")), f"{error:.0e}"]
        )
        shares.append(
            [
                name,
                f"{work / 1e9:.2f}",
                *(f"{1000 * work / times[x] / peaks[x]:.0%}" for x in precisions),
            ]
        )
    return [timings, ratios, shares]


def _timed(model: Model, precisions: list[str]) -> tuple[dict[str, float], float]:
    runtimes = {name: Runtime(precision=name, threads=1) for name in precisions}
    runtimes |= {"Caffe": Runtime("caffe", threads=1), "PyTorch": Runtime("torch", threads=1)}
    face = model.preprocessing([probe(model.preprocessing.template, 0)])
    with ExitStack() as stack:
        calls: dict[str, Callable[[], np.ndarray]] = {
            name: partial(stack.enter_context(open_net(model, runtime)), face)
            for name, runtime in runtimes.items()
        }
        exported = model.serialised("fp32")
        calls |= {
            "ONNX Runtime": _in_onnxruntime(exported, face),
            "OpenCV DNN": _in_opencv(exported, face),
        }
        if model.int8:
            calls[_EXPORT] = _in_onnxruntime(model.serialised("int8"), face)
        times, reference = side_by_side(calls), calls["Caffe"]()
        cv2.setNumThreads(-1)
        return times, np.abs(calls["fp32"]() - reference).max() / np.abs(reference).max()


def _in_onnxruntime(exported: bytes, face: np.ndarray) -> Callable[[], np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, {"data": face})[0]


def _in_opencv(exported: bytes, face: np.ndarray) -> Callable[[], np.ndarray]:
    cv2.setNumThreads(1)
    net = cv2.dnn.readNetFromONNX(np.frombuffer(exported, np.uint8))

    def call() -> np.ndarray:
        net.setInput(face)
        return net.forward()

    return call


def _peaks(precisions: list[str]) -> dict[str, float]:
    """Multiply-adds a second on one core, in a stack of wide unpadded convolutions."""
    shape, depth, random = (256, 40, 40), 8, np.random.default_rng(0)
    text = f'input: "0" input_dim: {[1, *shape]}'
    text += "".join(_IDEAL_LAYER % (n, n, n + 1) for n in range(depth))
    graph = embedding_graph(parse_net(text))
    weights = {x.name: [random.normal(0, 0.02, s) for s in x.weight_shapes] for x in graph.nodes}
    model, maps = lower(graph, weights, feature_blob(graph)), random.random((1, *shape), np.float32)
    quantiser = Quantiser(model, maps, 1)
    calls = {}
    for name in precisions:
        content = (
            quantiser.quantised(quantiser.layers) if name == "int8" else model
        ).SerializeToString()
        calls[name] = partial(OpenVinoNet(content, shape, name, 1, 1), maps)
    work = sum(map(multiply_adds, graph.nodes))
    return {name: 1000 * work / ms for name, ms in side_by_side(calls).items()}
