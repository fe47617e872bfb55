"""A model's folder: opening one, and saving a calibrated model."""

import io
import json
import math
import shutil
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from patchface.eval.scoring.cascade import CalibratedScorer, Thresholds
from patchface.eval.scoring.guard import Guard
from patchface.eval.scoring.scorers import Scorer
from patchface.eval.scoring.tail import Tail
from patchface.faces.reader import FaceFinder
from patchface.files.cache import digest
from patchface.files.errors import InputError
from patchface.files.text import write_json
from patchface.files.writing import replacing, write_file
from patchface.inference.network import (
    FORMAT,
    MANIFEST,
    Network,
    Stages,
    load_network,
    read_model_manifest,
)
from patchface.inference.runtime import Runtime
from patchface.model.model import Model


def read_model(folder: Path, runtime: Runtime, finder: FaceFinder) -> Model:
    bare = Model(folder, read_stages(folder), runtime, finder)
    return read_model_manifest(folder, lambda x: _calibrated(bare, x) if "stages" in x else bare)


def read_stages(folder: Path) -> Stages:
    """The networks alone, so that a spoilt calibration can be replaced."""

    def network(name: str) -> Network:
        if not (folder / name).resolve().is_relative_to(folder.resolve()):
            raise ValueError(f"the net {name} lies outside the folder")
        return load_network(folder / name)

    def build(fields: dict[str, Any]) -> Stages:
        listed = fields.get("stages", [{"nets": ["."]}])
        stages = tuple(tuple(map(network, stage["nets"])) for stage in listed)
        if not (stages and all(stages)):
            raise ValueError("a stage has no net")
        return stages

    return read_model_manifest(folder, build)


def _calibrated(model: Model, fields: dict[str, Any]) -> Model:
    arrays = _read_arrays(model.folder / Path(fields["scorers"]).name)
    scorers = []
    for number, stage in enumerate(fields["stages"], 1):
        values = (stage.get(x, stage["threshold"]) for x in ("threshold", "reject", "accept"))
        bounds = Thresholds(*map(float, values))
        slope, offset = float(stage["slope"]), float(stage["offset"])
        if not (
            math.isfinite(slope + offset + bounds.threshold) and bounds.reject <= bounds.accept
        ):
            raise ValueError("each stage needs numbers, with reject ≤ accept")
        scorer = Scorer.from_arrays(arrays[f"stage{number}"])
        guard = Guard.from_arrays(arrays[key]) if (key := f"guard{number}") in arrays else None
        tail = Tail(**arrays[key]) if (key := f"tail{number}") in arrays else None
        scorers.append(CalibratedScorer(scorer, bounds, slope, offset, guard, tail))
    if bounds.reject != bounds.accept:
        raise ValueError("the last stage has only a threshold")
    later = range(2, len(scorers) + 1)
    model = replace(
        model,
        scorers=tuple(scorers),
        without_first=tuple(Scorer.from_arrays(arrays[f"without{n}"]) for n in later),
        mirror=bool(fields["mirror"]),
        calibration=dict(fields["calibration"]),
        calibration_photos=arrays["for"].get("photos", model.calibration_photos),
    )
    if str(arrays["for"]["stages"]) != _layout(model):
        raise InputError(
            f"The stages or mirroring in {model.folder / MANIFEST} are not those calibrated."
        )
    return model


def _layout(model: Model) -> str:
    """Which features the scorers take."""
    digests = [[network.calibrated_digest for network in stage] for stage in model.stages]
    return json.dumps([model.mirror, digests])


def _read_arrays(path: Path) -> dict[str, dict[str, np.ndarray]]:
    if _archive_name(content := path.read_bytes()) != path.name:
        raise InputError(f"{path} is damaged. Calibrate the model again.")
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            if sum(member.file_size for member in archive.zip.infolist()) > len(content):
                raise ValueError("it is compressed")
            return grouped(archive)
    except (zipfile.BadZipFile, EOFError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def grouped(flat: Mapping[str, np.ndarray]) -> dict[str, dict[str, np.ndarray]]:
    groups: dict[str, dict[str, np.ndarray]] = {}
    for key, array in flat.items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = array
    return groups


def flattened(groups: Mapping[str, Mapping[str, np.ndarray]]) -> dict[str, Any]:
    return {f"{group}/{name}": x for group, arrays in groups.items() for name, x in arrays.items()}


def _archive_name(content: bytes) -> str:
    return f"scorers-{sha256(content).hexdigest()[:8]}.npz"


def save_model(model: Model, folder: Path) -> None:
    """Write a calibrated model and copies of its networks, into a new folder or over its old self.

    New files have new names until the manifest switches to them, so a failure spoils nothing.
    """
    before, is_alone = _parts(folder), len(model.networks) == 1
    homes = {
        x: "." if is_alone else f"nets/{digest(x.digest, x.precision, x.int8)[:8]}"
        for x in model.networks
    }
    for network, home in homes.items():
        _copy_network(network, folder / home)
        if not is_alone:
            replace(network, folder=folder / home).write_manifest()

    stages = [
        {
            "nets": [homes[network] for network in networks],
            "scorer": calibrated.scorer.name,
            "slope": calibrated.slope,
            "offset": calibrated.offset,
            **asdict(calibrated.thresholds),
        }
        for networks, calibrated in zip(model.stages, model.scorers, strict=True)
    ]
    del stages[-1]["reject"], stages[-1]["accept"]
    fields = model.networks[0].fields() if is_alone else {"format": FORMAT}
    fields |= {"mirror": model.mirror, "scorers": _write_arrays(model, folder), "stages": stages}
    write_json(folder / MANIFEST, fields | {"calibration": dict(model.calibration)})
    for old in before - _parts(folder):
        old.unlink(missing_ok=True)
        # The folder of a dropped net goes too, unless the user keeps something there.
        with suppress(OSError):
            old.parent.rmdir()


def _write_arrays(model: Model, folder: Path) -> str:
    stages = list(enumerate(model.scorers, 1))
    groups = {f"stage{n}": x.scorer.arrays() for n, x in stages}
    groups |= {f"guard{n}": x.guard.arrays() for n, x in stages if x.guard}
    groups |= {f"tail{n}": vars(x.tail) for n, x in stages if x.tail}
    groups |= {f"without{n}": x.arrays() for n, x in enumerate(model.without_first, 2)}
    groups["for"] = {"stages": np.array(_layout(model)), "photos": model.calibration_photos}
    np.savez(buffer := io.BytesIO(), **flattened(groups))
    write_file(folder / (name := _archive_name(buffer.getvalue())), buffer.getvalue())
    return name


def _parts(folder: Path) -> set[Path]:
    """The files of the calibration and networks that a folder's manifest names."""
    if not (folder / MANIFEST).exists():
        return set()
    networks = [network for stage in read_stages(folder) for network in stage]
    parts = {file for x in networks for file in (*x.files, x.folder / MANIFEST)}
    parts |= {x.folder / Path(x.int8).name for x in networks if x.int8}
    if scorers := read_model_manifest(folder, lambda fields: fields.get("scorers")):
        parts.add(folder / Path(scorers).name)
    return parts


def _copy_network(network: Network, folder: Path) -> None:
    if network.int8:
        write_file(folder / network.int8, network.serialised("int8"))
    if folder.resolve() != network.folder.resolve():
        for file in network.files:
            with replacing(folder / file.name) as scratch:
                shutil.copyfile(file, scratch)
