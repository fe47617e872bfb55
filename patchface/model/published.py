"""SFace by its name: the published net and the calibration that ships here, as a model folder."""

import io
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from patchface.eval.scoring.cascade import CalibratedScorer, Thresholds
from patchface.eval.scoring.fitting import plain_scorer
from patchface.eval.scoring.guard import Guard
from patchface.eval.scoring.tail import Tail
from patchface.faces.alignment import TEMPLATES
from patchface.files import StrPath
from patchface.files.cache import cache_folder, digest, file_digest
from patchface.files.cache_home import cache_home
from patchface.files.published import PublishedFile
from patchface.files.writing import new_folder, write_file
from patchface.inference.network import MANIFEST, ONNX, Network
from patchface.inference.preprocessing import Preprocessing
from patchface.inference.runtime import Runtime
from patchface.model.folder import flattened, grouped, save_model
from patchface.model.model import Model

NAME = "sface"
CALIBRATION = Path(__file__).with_name("sface.npz")

NET = PublishedFile(
    "the face model SFace (Zhong and others; Apache-2.0 licence, 11 MB)",
    "opencv/opencv_zoo",
    "models/face_recognition_sface/face_recognition_sface_2021dec_int8bq.onnx",
    "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
    folder="models",
)
_PREPROCESSING = Preprocessing(TEMPLATES["arcface-112"], 112, 112, "rgb", (0.0,), 1.0)


def model_folder(model: StrPath, runtime: Runtime) -> Path:
    """The folder that a name stands for."""
    is_published = str(model).lower() == NAME and not Path(model).is_dir()
    return sface_folder(runtime) if is_published else Path(model)


def is_sface(folder: Path) -> bool:
    home = cache_home()
    return home is not None and folder.name == NAME and folder.parent.parent == home / "models"


def sface_folder(runtime: Runtime) -> Path:
    """It is made in the cache on first use."""
    precision = "int8" if runtime.offers("int8") else "fp32"
    key = digest(NET.sha256, file_digest(CALIBRATION))[:8]
    folder = cache_folder("models") / f"{precision}-{key}" / NAME
    if not _is_whole(folder, precision):
        with FileLock(folder.parent.with_suffix(".lock")):
            if not _is_whole(folder, precision):
                shutil.rmtree(folder, ignore_errors=True)
                with new_folder(folder) as scratch:
                    save_model(_calibrated(write_network(scratch), precision), scratch)
    return folder


def _is_whole(folder: Path, precision: str) -> bool:
    """Any part of the cache may have been deleted."""
    parts = [MANIFEST, ONNX, "scorers-*.npz", *(["int8-*.onnx"] if precision == "int8" else [])]
    return all(any(folder.glob(part)) for part in parts)


def write_network(folder: Path) -> Network:
    from patchface.engines.onnx.files import read_onnx

    net = read_onnx(NET.fetch(), external_data=False)
    write_file(folder / ONNX, net.SerializeToString())
    return Network(folder, _PREPROCESSING, net.graph.output[0].name, name=NAME)


def write_calibration(models: list[Model], ranges: dict[str, np.ndarray]) -> None:
    """Of SFace calibrated at each precision, with a plain cosine."""
    groups = {"ranges": ranges}
    for model in models:
        (stage,) = model.scorers
        facts = {x: model.calibration[x] for x in model.calibration if x != "people_digest"}
        settings = {"threshold": stage.thresholds.threshold, "mirror": model.mirror, "facts": facts}
        guard = stage.guard.arrays() if stage.guard else {}
        halved = {x: guard[x].astype(np.float16) for x in ("centres", "filters")}
        groups[model.precision] = guard | halved | {"settings": np.array(json.dumps(settings))}
        groups[f"{model.precision}-tail"] = vars(stage.tail)
    np.savez_compressed(buffer := io.BytesIO(), **flattened(groups))
    write_file(CALIBRATION, buffer.getvalue())


def _calibrated(network: Network, precision: str) -> Model:
    from patchface.engines.onnx.quantising import quantised

    with np.load(CALIBRATION) as archive:
        groups = grouped(archive)
    network = network.calibrated_at("fp32")
    if precision == "int8":
        network = network.in_int8(quantised(network.to_onnx(), groups["ranges"]))
    own = groups[precision]
    settings: dict[str, Any] = json.loads(str(own["settings"]))
    guard = Guard.from_arrays(own | {x: own[x].astype(np.float32) for x in ("centres", "filters")})
    stage = CalibratedScorer(
        plain_scorer("cosine", guard.directions.widths.tolist()),
        Thresholds(*[settings["threshold"]] * 3),
        guard=guard,
        tail=Tail(**groups[f"{precision}-tail"]),
    )
    return Model(
        network.folder,
        ((network,),),
        Runtime(),
        scorers=(stage,),
        mirror=settings["mirror"],
        calibration=settings["facts"],
    )
