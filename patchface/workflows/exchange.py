"""`patchface import` and `patchface export`: models in from anybody, and out to any runtime."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from patchface.cascade import load_cascade
from patchface.faces.alignment import find_template
from patchface.faces.probes import probe
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.writing import new_folder, write_file
from patchface.model import NET, ONNX, WEIGHTS, Model, Preprocessing, check_input
from patchface.nets.deploy import embedding_graph, feature_blob, input_blob, to_net
from patchface.nets.prototxt import read_net, to_text
from patchface.nets.weights import inference_weights, write_weights
from patchface.runtime import Runtime, open_net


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
    target = find_template(template)
    describe = partial(
        Preprocessing,
        target,
        channels=channels.lower(),
        mean=tuple(np.atleast_1d(mean).astype(float).tolist()),
        scale=float(scale),
    )
    with new_folder(Path(out)) as folder:
        if net and weights and not onnx:
            shape, feature = _copy_caffe(Path(net), Path(weights), feature, folder)
        elif onnx and not (net or weights):
            shape, feature = _copy_onnx(Path(onnx), feature, folder)
        else:
            raise InputError("Give --net with --weights, or else --onnx.")
        # An ONNX file may leave its sizes open.
        preprocessing = describe(width=shape[2] or target.width, height=shape[1] or target.height)
        check_input((shape[0] or preprocessing.shape[0], *preprocessing.shape[1:]), preprocessing)
        model = Model(folder, preprocessing, feature)
        model.write_manifest()
        with open_net(model, Runtime(precision="fp32")) as trial:
            trial(preprocessing([probe(target, 0)]))
    return replace(model, folder=Path(out))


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


def export(model: StrPath, out: StrPath, *, precision: str = "fp32") -> list[Path]:
    """Write the model as ONNX. It takes preprocessed faces, and its metadata says how.

    The nets of a cascade become one file each, numbered in the order in which they run.
    """
    from onnx import load_from_string
    from onnx.helper import set_model_props

    if precision not in ("fp32", "int8"):
        raise InputError(f"Models are exported in fp32 or int8, not in {precision}.")
    if Path(out).suffix.lower() != ".onnx":
        raise InputError(f"--out must end in .onnx, and {out} does not.")
    nets, path = load_cascade(model).nets, Path(out)
    paths = (
        [path.with_stem(f"{path.stem}-{n + 1}") for n in range(len(nets))] if nets[1:] else [path]
    )
    models = [load_from_string(net.serialised(precision)) for net in nets]
    for net, exported, path in zip(nets, models, paths, strict=True):
        fields = net.preprocessing.fields() | {"landmarks": net.preprocessing.template.points}
        set_model_props(exported, {"patchface": json.dumps(fields)})
        write_file(path, exported.SerializeToString())
    return paths
