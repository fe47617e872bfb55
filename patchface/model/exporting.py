"""`patchface export`: a model as ONNX, with all that another runtime needs for its verdicts."""

import base64
import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

from onnx import load_from_string
from onnx.helper import set_model_props

from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.writing import write_file
from patchface.inference.runtime import Runtime
from patchface.model.loading import load
from patchface.model.model import Model
from patchface.model.scorer_graph import guard_graph, scorer_graph

log = logging.getLogger(__name__)


def export(model: StrPath, out: StrPath, *, precision: str = "fp32") -> list[Path]:
    """Write the model as ONNX. It takes preprocessed faces, and its metadata says how.

    The networks of a cascade become one file each, numbered in the order in which they run.
    """
    if precision not in ("fp32", "int8"):
        raise InputError(f"Models are exported in fp32 or int8, not in {precision}.")
    if (path := Path(out)).suffix.lower() != ".onnx":
        raise InputError(f"{argument('out')} must end in .onnx, and {out} does not.")
    loaded = load(model, runtime=Runtime(precision=precision))
    places = [(number, x) for number, stage in enumerate(loaded.stages) for x in stage]
    paths = [path.with_stem(f"{path.stem}-{n + 1}") for n in range(len(places))]
    paths = paths if paths[1:] else [path]
    contents = []
    for stage, network in places:
        network.check_calibration()
        exported, preprocessing = (
            load_from_string(network.serialised(precision)),
            network.preprocessing,
        )
        fields = preprocessing.fields() | {"landmarks": preprocessing.template.points}
        fields |= {"precision": precision, "mirror": loaded.mirror} | _verdict_fields(loaded, stage)
        metadata = {"patchface": json.dumps(fields)}
        if loaded.scorers and network is loaded.stages[stage][-1]:
            scorer = loaded.scorers[stage]
            graphs = {"scorer": scorer_graph(scorer)}
            graphs |= {"guard": guard_graph(scorer.guard)} if scorer.guard else {}
            for name, graph in graphs.items():
                metadata[f"patchface.{name}"] = base64.b64encode(graph.SerializeToString()).decode()
        set_model_props(exported, metadata)
        contents.append(exported.SerializeToString())
    for path, content in zip(paths, contents, strict=True):
        write_file(path, content)
    for caveat in filter(None, [*loaded.caveats, loaded.missing_guard]):
        log.warning("%s", caveat)
    return paths


def _verdict_fields(model: Model, stage: int) -> dict[str, Any]:
    if not model.scorers:
        return {}
    scorer = model.scorers[stage]
    fields = {"stage": stage + 1, "stages": len(model.stages), "scorer": scorer.scorer.name}
    return fields | asdict(scorer.thresholds) if scorer.guard else fields
