"""`patchface import`: anybody's net and weights as a model folder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from patchface.faces.alignment import find_template
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.writing import new_folder, write_file
from patchface.inference.network import NET, ONNX, WEIGHTS, Network
from patchface.inference.preprocessing import Preprocessing
from patchface.inference.runtime import Runtime
from patchface.model.loading import load
from patchface.model.model import Model
from patchface.nets.deploy import embedding_graph, feature_blob, input_blob, to_net
from patchface.nets.prototxt import read_net, to_text
from patchface.nets.weights import inference_weights, write_weights


def import_model(
    out: StrPath,
    *,
    net: StrPath | None = None,
    weights: StrPath | None = None,
    onnx: StrPath | None = None,
    template: str,
    channels: str,
    mean: float | Sequence[float],
    scale: float,
    feature: str | None = None,
) -> Model:
    """Wrap a Caffe net and its weights, or an ONNX file, as a model folder.

    The net's input is `(pixel − mean) × scale`, with `channels` in the order rgb, bgr or gray.
    """
    target, means = find_template(template), tuple(np.atleast_1d(mean).astype(float).tolist())
    with new_folder(Path(out)) as folder:
        if net and weights and not onnx:
            shape, feature = _copy_caffe(Path(net), Path(weights), feature, folder)
        elif onnx and not (net or weights):
            shape, feature = _copy_onnx(Path(onnx), feature, folder)
        else:
            net_and_weights = f"{argument('net')} with {argument('weights')}"
            raise InputError(f"Give {net_and_weights}, or else {argument('onnx')}.")
        # An ONNX file may leave its sizes open.
        width, height = shape[2] or target.width, shape[1] or target.height
        preprocessing = Preprocessing(target, width, height, channels.lower(), means, float(scale))
        preprocessing.check_input((shape[0] or preprocessing.shape[0], height, width))
        network = Network(folder, preprocessing, feature)
        network.write_manifest()
        with Runtime(precision="fp32").open(network) as trial:
            trial(preprocessing.synthetic())
    return load(out)


def _copy_caffe(
    net: Path, weights: Path, feature: str | None, folder: Path
) -> tuple[tuple[int, ...], str]:
    """Keep only the layers and weights that lead to the embedding, in today's spelling."""
    definition = read_net(net)
    graph = embedding_graph(definition, feature)
    write_weights(folder / WEIGHTS, graph, inference_weights(graph, weights))
    heading = "# Written by patchface import: from a face to its embedding.\n"
    write_file(folder / NET, heading + to_text(to_net(graph, definition.name)))
    return input_blob(graph).shape[1:], feature_blob(graph, feature).name


def _copy_onnx(path: Path, feature: str | None, folder: Path) -> tuple[tuple[int, ...], str]:
    from patchface.engines.onnx.files import input_shape, keep_output, read_onnx

    model = read_onnx(path, external_data=True)
    feature = keep_output(model, feature)
    write_file(folder / ONNX, model.SerializeToString())
    return input_shape(model), feature
