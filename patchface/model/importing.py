"""`patchface import`: anybody's net and weights as a model folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from patchface.faces.alignment import find_template
from patchface.faces.reader import FaceFinder, FaceOptions
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.writing import new_folder, write_file
from patchface.inference.network import NET, ONNX, WEIGHTS, Network
from patchface.inference.preprocessing import per_channel
from patchface.inference.runtime import Runtime
from patchface.model.candidates import Stated, candidates
from patchface.model.loading import load
from patchface.model.model import Model
from patchface.nets.deploy import check_memory, embedding_graph, feature_blob, input_blob, to_net
from patchface.nets.prototxt import read_net, to_text
from patchface.nets.weights import inference_weights, write_weights

if TYPE_CHECKING:
    from patchface.engines.onnx.files import FaceInput


def import_model(
    out: StrPath,
    *,
    net: StrPath | None = None,
    weights: StrPath | None = None,
    onnx: StrPath | None = None,
    template: str | None = None,
    channels: str | None = None,
    mean: float | Sequence[float] | None = None,
    scale: float | Sequence[float] | None = None,
    feature: str | None = None,
    data: StrPath | None = None,
    threads: int | None = None,
    **face_options: Unpack[FaceOptions],
) -> Model:
    """Wrap a Caffe net and its weights, or an ONNX file, as a model folder.

    The net's input is `(pixel − mean) × scale`, with `channels` in the order rgb, bgr or gray.
    Whichever of these and the template are left out are found from `data`, a few labelled photos.
    If nothing wins clearly, that is an error, and no folder is written.
    """
    stated = Stated(
        None if template is None else find_template(template),
        None if channels is None else channels.lower(),
        None if mean is None else per_channel(mean),
        None if scale is None else per_channel(scale),
    )
    runtime = Runtime(precision="fp32", threads=threads)
    with new_folder(Path(out)) as folder:
        if net and weights and not onnx:
            shape, feature = _copy_caffe(Path(net), Path(weights), feature, folder)
        elif onnx and not (net or weights):
            given, feature = _copy_onnx(Path(onnx), feature, folder)
            shape, stated = given.shape, stated.for_input_of(given.dtype)
        else:
            net_and_weights = f"{argument('net')} with {argument('weights')}"
            raise InputError(f"Give {net_and_weights}, or else {argument('onnx')}.")
        if data is None:
            stated.require_all()
        networks = [Network(folder, x, feature) for x in candidates(stated, shape)]
        if data is None:
            (network,) = networks
            with runtime.open(network) as trial:
                first, second = trial(network.preprocessing.synthetic(2))
            # A Caffe net may be one that `run` has trained badly, which its report is to show.
            if onnx and (first == second).all():
                raise InputError(
                    f"{onnx} gives different faces one embedding. Check {argument('feature')} and "
                    "the preprocessing."
                )
        else:
            from patchface.model.trials import best_network

            finder = FaceFinder(threads=threads, **face_options)
            network = best_network(networks, Path(data), finder, runtime)
        network.write_manifest()
    return load(out)


def _copy_caffe(
    net: Path, weights: Path, feature: str | None, folder: Path
) -> tuple[tuple[int, ...], str]:
    """Keep only the layers and weights that lead to the embedding, in today's spelling."""
    definition = read_net(net)
    graph = embedding_graph(definition, feature)
    feature = feature_blob(graph, feature).name
    check_memory(definition, feature)
    write_weights(folder / WEIGHTS, graph, inference_weights(graph, weights))
    heading = "# Written by patchface import: from a face to its embedding.\n"
    write_file(folder / NET, heading + to_text(to_net(graph, definition.name)))
    return input_blob(graph).shape[1:], feature


def _copy_onnx(path: Path, feature: str | None, folder: Path) -> tuple[FaceInput, str]:
    from patchface.engines.onnx.files import read_onnx
    from patchface.engines.onnx.standardising import standardised

    result = standardised(read_onnx(path, external_data=True), feature)
    write_file(folder / ONNX, result.model.SerializeToString())
    return result.given, result.feature
