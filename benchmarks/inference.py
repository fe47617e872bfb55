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
from patchface.engines.onnx.ranges import Quantiser
from patchface.engines.onnx.runtime import OpenVinoNet, has
from patchface.inference.network import Network
from patchface.inference.runtime import Runtime
from patchface.nets.costs import multiply_adds
from patchface.nets.deploy import embedding_graph, feature_blob
from patchface.nets.prototxt import parse_net

type Calls = dict[str, Callable[[], np.ndarray]]

_PEERS = ("ONNX Runtime", "OpenCV DNN", "PyTorch")
_EXPORT = "ONNX Runtime on our int8"
_IDEAL_LAYER = """layer { name: "%d" type: "Convolution" bottom: "%d" top: "%d"
    convolution_param { num_output: 256 kernel_size: 3 bias_term: false } }"""


def tables(bench: Bench) -> list[Table]:
    precisions = [name for name in ("fp32", "bf16", "int8") if has(name)]
    best, (ideal_work, ideal_calls) = precisions[-1], _ideal(precisions)
    columns = ["Caffe", *precisions, *_PEERS, *[_EXPORT] * (best == "int8")]
    against = [f"{x} against {y}" for y in ("Caffe", "the best other") for x in (best, "fp32")]
    timings, ratios = [["ms a face", *columns]], [["Times as fast", *against, "fp32's error"]]
    shares, peaks = [], []
    for name in bench.architectures:
        model = bench.network(name)
        times, error = _timed(model, precisions, ideal_calls)
        rivals = times["Caffe"], min(times[peer] for peer in _PEERS)
        gains = (f"{rival / times[x]:.1f}" for rival in rivals for x in (best, "fp32"))
        timings.append([name, *(brief(times[column]) for column in columns)])
        ratios.append([name, *gains, f"{error:.0e}"])
        work = sum(map(multiply_adds, model.graph.nodes))
        peaks.append(peak := np.array([ideal_work / times[f"ideal {x}"] for x in precisions]))
        reached = np.array([work / times[x] for x in precisions]) / peak
        shares.append([name, f"{work / 1e9:.2f}", *(f"{share:.0%}" for share in reached)])
    speeds = zip(precisions, np.median(peaks, axis=0) / 1e6, strict=True)
    header = ["Share of the peak", "G multiply-adds", *(f"{x}, of {y:.0f} G/s" for x, y in speeds)]
    return [timings, ratios, [header, *shares]]


def _timed(model: Network, precisions: list[str], beside: Calls) -> tuple[dict[str, float], float]:
    runtimes = {name: Runtime(precision=name, threads=1) for name in precisions}
    runtimes |= {"Caffe": Runtime("caffe", threads=1), "PyTorch": Runtime("torch", threads=1)}
    face = model.preprocessing.synthetic()
    with ExitStack() as stack:
        calls: Calls = beside | {
            name: partial(stack.enter_context(runtime.open(model)), face)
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


def _ideal(precisions: list[str]) -> tuple[int, Calls]:
    """A stack of wide unpadded convolutions, which runs at the peak, and its multiply-adds."""
    shape, depth, random = (256, 40, 40), 8, np.random.default_rng(0)
    text = f'input: "0" input_dim: {[1, *shape]}'
    text += "".join(_IDEAL_LAYER % (n, n, n + 1) for n in range(depth))
    graph = embedding_graph(parse_net(text))
    weights = {x.name: [random.normal(0, 0.02, s) for s in x.weight_shapes] for x in graph.nodes}
    model, maps = lower(graph, weights, feature_blob(graph)), random.random((1, *shape), np.float32)
    quantiser = Quantiser(model, maps, 1)
    calls: Calls = {}
    for name in precisions:
        content = (
            quantiser.quantised(quantiser.layers) if name == "int8" else model
        ).SerializeToString()
        calls[f"ideal {name}"] = partial(OpenVinoNet(content, shape, name, 1, 1), maps)
    return sum(map(multiply_adds, graph.nodes)), calls
