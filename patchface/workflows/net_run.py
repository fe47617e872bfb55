"""One net's folder within a run: its solvers, its snapshots, and the models made from them."""

import filecmp
import json
import logging
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

from patchface.faces.aligned_set import AlignedSet
from patchface.faces.patches import Patch
from patchface.files.errors import InputError
from patchface.files.text import read_manifest, read_text, write_json
from patchface.files.writing import is_vacant, write_file
from patchface.gen.architectures import Architecture
from patchface.gen.recipes import MEAN, SCALE, Stage
from patchface.gen.render import Rendering
from patchface.gen.settings import Settings
from patchface.model import MANIFEST, NET, WEIGHTS, Model, load_model
from patchface.nets.prototxt import quoted
from patchface.workflows.exchange import import_model
from patchface.workflows.generate import lists_of, rendering_for, write_for
from patchface.workflows.teach import Teacher
from patchface.workflows.train import train

log = logging.getLogger(__name__)

RECORD, FORMAT = "run.json", 1

_SPELLINGS: tuple[Callable[[str], str], ...] = (
    lambda start: quoted(start)[:-1],
    lambda start: quoted(json.dumps(start)[:-1])[1:-1],
)
"""How a path that begins with some text begins in a prototxt: as a string, and in a param_str."""

Trainer = Callable[[Path, Sequence[Path]], Path | None]
"""From a solver and its starting weights to the trained weights."""


def trainer_for(engine: str | None, precision: str, gpus: Sequence[int]) -> Trainer:
    return lambda solver, weights: train(
        solver, engine=engine, precision=precision, gpus=gpus, weights=weights
    )


def claim(root: Path) -> None:
    """Mark a vacant folder as a run's, and refuse one that holds anything else."""
    if not (root / RECORD).exists():
        if not is_vacant(root):
            raise InputError(f"{root} holds other files. Name an empty --out.")
        write_json(root / RECORD, {"format": FORMAT})


def discard_training(root: Path) -> None:
    """Delete a net's snapshots, and unmake its models."""
    shutil.rmtree(root / "solvers/snapshots", ignore_errors=True)
    for manifest in _models_in(root):
        manifest.unlink()


def _models_in(root: Path) -> list[Path]:
    return [x for name in ("softmax-model", "model") if (x := root / name / MANIFEST).exists()]


@dataclass(frozen=True)
class NetRun:
    design: Architecture
    settings: Settings
    faces: AlignedSet
    root: Path
    note: str = ""
    patch: Patch | None = None
    """The net learns from this part of each face, which is cut into `images` beforehand."""
    teacher: Teacher | None = None

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self.settings.recipe_of(self.design, taught=self.teacher is not None).stages()

    @property
    def images(self) -> Path:
        return self.root / "patches" if self.patch else self.faces.root

    @property
    def is_finished(self) -> bool:
        return (self.root / "model" / MANIFEST).exists()

    def set_up(self, *, restart: bool) -> None:
        """Write the solvers, or keep those of the run that is being continued, with any edits."""
        solvers, record = self.root / "solvers", self.root / RECORD
        lists_of(self.faces, self.design)
        wanted = {
            "architecture": self.design.name,
            "data": self.faces.content,
            **asdict(self.settings),
            "teacher": self.teacher and self.teacher.digest,
        }
        wanted = json.loads(json.dumps(wanted | {"patch": self.patch and asdict(self.patch)}))
        places = [str(self.images.resolve()), str(solvers.resolve())]
        before = read_manifest(record, FORMAT, dict) if record.exists() else {}
        if "places" in before:  # a setting that a record lacks had its default
            before = asdict(Settings()) | {"teacher": None} | before
        changed = [name for name, value in wanted.items() if before.get(name, value) != value]
        if restart and self._rendering:  # impossible settings are refused before anything is lost
            discard_training(self.root)
        elif changed and (_models_in(self.root) or any(solvers.glob("snapshots/*.solverstate"))):
            raise InputError(
                f"{self.root} was trained with other {', '.join(changed)}. Name another --out, or "
                "pass --restart to delete its snapshots and models."
            )
        if self.patch and (restart or changed):  # cut from other faces
            shutil.rmtree(self.images, ignore_errors=True)
        if changed or "places" not in before or not solvers.exists():
            write_for(self.faces, self._rendering, solvers.resolve(), self.teacher)
            if not self.patch:  # a patch's net is the whole face's again
                log.info("%s: %s", self.design.name, self._rendering)
        elif before["places"] != places:  # the run or its data was moved
            for path in solvers.glob("*.prototxt"):
                text = read_text(path)
                for old, new in zip(before["places"], places, strict=True):
                    for spelt in _SPELLINGS:
                        text = text.replace(spelt(old + "/"), spelt(new + "/"))
                write_file(path, text)
        write_json(record, {"format": FORMAT, **wanted, "places": places})

    @cached_property
    def _rendering(self) -> Rendering:
        images, solvers = self.images.resolve(), (self.root / "solvers").resolve()
        return rendering_for(self.faces, images, self.design, self.settings, solvers, self.teacher)

    def train(self, trainer: Trainer, stages: int | None = None) -> Model:
        """Run each stage, or the first few, from where it stands. Return the last one's model."""
        weights: list[Path] = []
        for stage in self.stages[:stages]:
            solver = self.root / "solvers" / f"{stage.file_prefix}solver.prototxt"
            if (trained := trainer(solver, weights)) is None:
                raise InputError(f"{solver} saves no last snapshot. Remove snapshot_after_train.")
            weights = [trained]
            model = self.package(self.root / "solvers" / NET, trained, self._folder_of(stage))
        return model

    def trained(self, trainer: Trainer, stages: int | None = None) -> Model:
        """As `train`, but a model that is there is taken on trust."""
        folder = self._folder_of(self.stages[:stages][-1])
        return load_model(folder) if (folder / MANIFEST).exists() else self.train(trainer, stages)

    def _folder_of(self, stage: Stage) -> Path:
        return self.root / ("model" if stage == self.stages[-1] else f"{stage.name}-model")

    def package(self, net: Path, weights: Path, folder: Path, feature: str | None = None) -> Model:
        """Make or update a model folder. Whatever else the user keeps in it stays."""
        with tempfile.TemporaryDirectory(dir=self.root) as scratch:
            model = import_model(
                scratch,
                net=net,
                weights=weights,
                template=self.faces.template.name,
                channels="bgr",
                mean=MEAN,
                scale=SCALE,
                feature=feature,
            )
            if (folder / MANIFEST).exists() and filecmp.cmp(
                model.folder / WEIGHTS, folder / WEIGHTS, False
            ):
                return load_model(folder)
            (folder / MANIFEST).unlink(missing_ok=True)
            folder.mkdir(parents=True, exist_ok=True)
            for file in model.files:
                file.replace(folder / file.name)
        preprocessing = replace(model.preprocessing, patch=self.patch)
        model = Model(folder, preprocessing, model.feature, self.note, self.design.name)
        model.write_manifest()
        return model
