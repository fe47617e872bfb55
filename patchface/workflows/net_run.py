"""One net's folder within a run: its solvers, its snapshots, and the models made from them."""

import filecmp
import json
import logging
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from patchface.faces.aligned_set import AlignedSet
from patchface.faces.patches import Patch
from patchface.files.errors import InputError
from patchface.files.text import read_manifest, read_text, write_json
from patchface.files.writing import write_file
from patchface.gen.architectures import Architecture
from patchface.gen.recipes import MEAN, SCALE
from patchface.gen.settings import Data, Settings
from patchface.model import MANIFEST, WEIGHTS, Model, load_model
from patchface.nets.prototxt import quoted
from patchface.workflows.exchange import import_model
from patchface.workflows.generate import generate, lists_of

log = logging.getLogger(__name__)

RECORD, FORMAT = "run.json", 1

Trainer = Callable[[Path, Sequence[Path]], Path | None]
"""From a solver and its starting weights to the trained weights."""


@dataclass(frozen=True)
class NetRun:
    design: Architecture
    settings: Settings
    faces: AlignedSet
    root: Path
    note: str = ""
    patch: Patch | None = None
    """The net learns from this part of each face, which is cut into `images` beforehand."""

    @property
    def images(self) -> Path:
        return self.root / "patches" if self.patch else self.faces.root

    @property
    def is_finished(self) -> bool:
        return (self.root / "model" / MANIFEST).exists()

    def set_up(self, *, restart: bool) -> None:
        """Write the solvers, or keep those of the run that is being continued, with any edits."""
        solvers, record = self.root / "solvers", self.root / RECORD
        data = replace(lists_of(self.faces, self.design), root=self.images.resolve())
        wanted = {
            "architecture": self.design.name,
            "data": self.faces.content,
            **asdict(self.settings),
        }
        wanted = json.loads(json.dumps(wanted | {"patch": self.patch and asdict(self.patch)}))
        places = [str(data.root), str(solvers.resolve())]
        before = read_manifest(record, FORMAT, dict) if record.exists() else {}
        changed = [name for name, value in wanted.items() if before.get(name, value) != value]
        if restart:
            shutil.rmtree(solvers / "snapshots", ignore_errors=True)
            for name in ("softmax-model", "model"):
                (self.root / name / MANIFEST).unlink(missing_ok=True)
        elif changed and (self.is_finished or any(solvers.glob("snapshots/*.solverstate"))):
            raise InputError(
                f"{self.root} was trained with other {', '.join(changed)}. Name another --out, or "
                "pass --restart to delete its snapshots and models."
            )
        if self.patch and (restart or changed):  # cut from other faces
            shutil.rmtree(self.images, ignore_errors=True)
        if changed or "places" not in before or not solvers.exists():
            self._generate(data, solvers)
        elif before["places"] != places:  # the run or its data was moved
            for path in solvers.glob("*.prototxt"):
                text = read_text(path)
                for old, new in zip(before["places"], places, strict=True):
                    text = text.replace(quoted(old + "/")[:-1], quoted(new + "/")[:-1])
                write_file(path, text)
        write_json(record, {"format": FORMAT, **wanted, "places": places})

    def _generate(self, data: Data, solvers: Path) -> None:
        rendering = generate(self.design.name, solvers, data=data, settings=self.settings)
        if not self.patch:  # a patch's net is the whole face's again
            log.info("%s: %s", self.design.name, rendering)

    def train(self, trainer: Trainer) -> Model:
        """Run each stage of the recipe from where it stands, and return the last one's model."""
        stages = self.design.recipe.stages()
        weights: list[Path] = []
        for stage in stages:
            solver = self.root / "solvers" / f"{stage.file_prefix}solver.prototxt"
            if (trained := trainer(solver, weights)) is None:
                raise InputError(f"{solver} saves no last snapshot. Remove snapshot_after_train.")
            weights = [trained]
            name = "model" if stage is stages[-1] else f"{stage.name}-model"
            model = self._package(trained, self.root / name)
        return model

    def _package(self, weights: Path, folder: Path) -> Model:
        """Make or update a model folder. Whatever else the user keeps in it stays."""
        with tempfile.TemporaryDirectory(dir=self.root) as scratch:
            model = import_model(
                scratch,
                net=self.root / "solvers/deploy.prototxt",
                weights=weights,
                template=self.design.template,
                channels="bgr",
                mean=MEAN,
                scale=SCALE,
            )
            if (folder / MANIFEST).exists() and filecmp.cmp(
                model.folder / WEIGHTS, folder / WEIGHTS, False
            ):
                return load_model(folder)
            (folder / MANIFEST).unlink(missing_ok=True)
            folder.mkdir(exist_ok=True)
            for file in model.files:
                file.replace(folder / file.name)
        preprocessing = replace(model.preprocessing, patch=self.patch)
        model = Model(folder, preprocessing, model.feature, self.note, self.design.name)
        model.write_manifest()
        return model
