"""A model folder as stages of nets, with what calibration added. One net is one stage."""

import io
import json
import math
import shutil
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from patchface.eval.cascade import Gate, Judge
from patchface.eval.scorers import Scorer
from patchface.faces.locating import Finding
from patchface.faces.reader import FaceReader
from patchface.files import StrPath
from patchface.files.cache import digest
from patchface.files.errors import InputError
from patchface.files.text import write_json
from patchface.files.writing import replacing, write_file
from patchface.model import FORMAT, MANIFEST, Model, label_of, load_model, read_model_manifest


@dataclass(frozen=True)
class Cascade:
    folder: Path
    stages: tuple[tuple[Model, ...], ...]
    """The nets that each stage adds. It scores their features and all earlier ones."""
    judges: tuple[Judge, ...] = ()
    """One for each stage, once calibrated."""
    without_first: tuple[Scorer, ...] = ()
    """For each later stage, a scorer of its features less the first stage's, for Table I."""
    mirror: bool = False
    """The judges take each face's features followed by its mirror's."""
    calibration: Mapping[str, Any] = field(default_factory=dict)
    """What it was calibrated on and for, as reports state it."""

    @property
    def nets(self) -> list[Model]:
        return [net for stage in self.stages for net in stage]

    @property
    def label(self) -> str:
        return label_of(self.folder)

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(net.note for net in self.nets if net.note))

    def reader(
        self,
        photos: Sequence[Path],
        finding: Finding,
        threads: int,
        images: Mapping[Path, np.ndarray] | None = None,
    ) -> FaceReader:
        templates = {net.preprocessing.template for net in self.nets}
        patched = any(net.preprocessing.patch for net in self.nets)
        return FaceReader(photos, templates, finding, threads, for_patches=patched, images=images)


def load_cascade(folder: StrPath, *, judges: bool = True) -> Cascade:
    """Without `judges`, only the nets are read, so that a spoilt calibration can be replaced."""
    root = Path(folder)

    def net(name: str) -> Model:
        if not (root / name).resolve().is_relative_to(root.resolve()):
            raise ValueError(f"the net {name} lies outside the folder")
        return load_model(root / name)

    def build(fields: dict[str, Any]) -> Cascade:
        if "stages" not in fields:
            return Cascade(root, ((load_model(root),),))
        stages = tuple(tuple(map(net, stage["nets"])) for stage in fields["stages"])
        if not (stages and all(stages)):
            raise ValueError("a stage has no net")
        return _with_judges(Cascade(root, stages), fields) if judges else Cascade(root, stages)

    return read_model_manifest(root, build)


def _with_judges(cascade: Cascade, fields: dict[str, Any]) -> Cascade:
    arrays = _read_arrays(cascade.folder / Path(fields["scorers"]).name)
    judges = []
    for number, stage in enumerate(fields["stages"], 1):
        bounds = (stage.get(x, stage["threshold"]) for x in ("threshold", "reject", "accept"))
        gate, slope, offset = (
            Gate(*map(float, bounds)),
            float(stage["slope"]),
            float(stage["offset"]),
        )
        if not (math.isfinite(slope + offset + gate.threshold) and gate.reject <= gate.accept):
            raise ValueError("each stage needs numbers, with reject ≤ accept")
        judges.append(Judge(Scorer.from_arrays(arrays[f"stage{number}"]), gate, slope, offset))
    if gate.reject != gate.accept:
        raise ValueError("the last stage has only a threshold")
    later = range(2, len(judges) + 1)
    cascade = replace(
        cascade,
        judges=tuple(judges),
        without_first=tuple(Scorer.from_arrays(arrays[f"without{n}"]) for n in later),
        mirror=bool(fields["mirror"]),
        calibration=dict(fields["calibration"]),
    )
    if str(arrays["for"]["stages"]) != _layout(cascade):
        raise InputError(
            f"The stages or mirroring in {cascade.folder / MANIFEST} are not those calibrated."
        )
    return cascade


def _layout(cascade: Cascade) -> str:
    """Which features the scorers take."""
    return json.dumps(
        [cascade.mirror, [[x.calibrated_digest for x in nets] for nets in cascade.stages]]
    )


def _read_arrays(path: Path) -> dict[str, dict[str, np.ndarray]]:
    groups: dict[str, dict[str, np.ndarray]] = {}
    if _archive_name(content := path.read_bytes()) != path.name:
        raise InputError(f"{path} is damaged. Calibrate the model again.")
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            if sum(member.file_size for member in archive.zip.infolist()) > len(content):
                raise ValueError("it is compressed")
            for key, array in archive.items():
                group, _, name = key.partition("/")
                groups.setdefault(group, {})[name] = array
    except (zipfile.BadZipFile, EOFError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
    return groups


def _archive_name(content: bytes) -> str:
    return f"scorers-{sha256(content).hexdigest()[:8]}.npz"


def save_cascade(cascade: Cascade, folder: Path) -> None:
    """Write a calibrated model, with copies of its nets, into a new folder or over its old self.

    New files have new names until the manifest switches to them, so a failure spoils nothing.
    """
    before = _parts(folder)
    alone = len(cascade.nets) == 1
    homes = [
        [
            "." if alone else f"nets/{digest(net.digest, net.precision, net.int8)[:8]}"
            for net in nets
        ]
        for nets in cascade.stages
    ]
    for nets, names in zip(cascade.stages, homes, strict=True):
        for net, name in zip(nets, names, strict=True):
            _copy_net(net, folder / name)
            if not alone:
                replace(net, folder=folder / name).write_manifest()

    scorers = {f"stage{n}": judge.scorer for n, judge in enumerate(cascade.judges, 1)}
    scorers |= {f"without{n}": scorer for n, scorer in enumerate(cascade.without_first, 2)}
    arrays: dict[str, Any] = {
        f"{group}/{name}": x
        for group, scorer in scorers.items()
        for name, x in scorer.arrays().items()
    }
    arrays["for/stages"] = _layout(cascade)
    np.savez(buffer := io.BytesIO(), **arrays)
    archive = _archive_name(buffer.getvalue())
    write_file(folder / archive, buffer.getvalue())

    stages = [
        {"nets": names, "scorer": judge.scorer.name, "slope": judge.slope, "offset": judge.offset}
        | (
            {"threshold": judge.gate.threshold}
            if judge is cascade.judges[-1]
            else asdict(judge.gate)
        )
        for names, judge in zip(homes, cascade.judges, strict=True)
    ]
    write_json(
        folder / MANIFEST,
        (cascade.nets[0].fields() if alone else {"format": FORMAT})
        | {"mirror": cascade.mirror, "scorers": archive, "stages": stages}
        | {"calibration": dict(cascade.calibration)},
    )
    for old in before - _parts(folder):
        old.unlink(missing_ok=True)
        # The folder of a dropped net goes too, unless the user keeps something there.
        with suppress(OSError):
            old.parent.rmdir()


def _parts(folder: Path) -> set[Path]:
    """The files of the calibration and nets that a folder's manifest names."""
    if not (folder / MANIFEST).exists():
        return set()
    scorers = read_model_manifest(folder, lambda fields: fields.get("scorers"))
    models = load_cascade(folder, judges=False).nets
    nets = [x for net in models for x in (*net.files, net.folder / MANIFEST)]
    nets += [net.folder / Path(net.int8).name for net in models if net.int8]
    return {*nets, folder / Path(scorers).name} if scorers else set(nets)


def _copy_net(net: Model, folder: Path) -> None:
    if net.int8:
        write_file(folder / net.int8, net.serialised("int8"))
    if folder.resolve() != net.folder.resolve():
        for file in net.files:
            with replacing(folder / file.name) as scratch:
                shutil.copyfile(file, scratch)
