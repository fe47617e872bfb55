"""`patchface finetune`: adapt a trained model to a kind of photo, and keep the better one."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from patchface.eval.report.folder import check_destination
from patchface.eval.report.report import Report
from patchface.eval.report.tuning import BeforeAndAfter, TuningReport
from patchface.eval.scoring.fitting import ScorerSettings
from patchface.evaluation.assessment import assess
from patchface.evaluation.benchmark import Benchmark, held_out_benchmark
from patchface.faces.datasets.aligned_set import MIN_HELD_OUT, is_aligned_set
from patchface.faces.datasets.listing import list_photos
from patchface.faces.reader import FaceFinder
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.naming import argument, command
from patchface.files.writing import write_file
from patchface.gen.settings import Settings
from patchface.gen.tuning import RECIPE
from patchface.inference.network import MANIFEST
from patchface.model.folder import save_model
from patchface.model.loading import load
from patchface.model.model import Model
from patchface.nets.solver import read_solver
from patchface.preparation.prepare import Preparation
from patchface.training.good_photos import good_benchmark
from patchface.training.net_run import RunContext, set_up_all
from patchface.training.recalibration import Recalibration
from patchface.training.record import Record, open_run
from patchface.training.trainer import Trainer
from patchface.training.tuning_run import TuningRun

log = logging.getLogger(__name__)

_MOST_HELD_OUT = 500
_UNUSED_SETTINGS = ("classes", "width", "size", "patches", "recipe", "jitter", "label_weight")


@dataclass(frozen=True)
class FineTuning:
    model: Model
    """The tuned model if it was shown to be better, and else a copy of the original."""
    tuned: Model
    report: TuningReport

    @property
    def improved(self) -> bool:
        return self.report.chosen == "tuned"


def finetune(
    model: StrPath,
    *,
    data: StrPath,
    out: StrPath,
    settings: Settings | None = None,
    good: StrPath | None = None,
    hold_out: int | None = None,
    engine: str | None = None,
    precision: str = "auto",
    gpus: Sequence[int] = (),
    threads: int | None = None,
    landmarks: StrPath | None = None,
    detector: StrPath | None = None,
    restart: bool = False,
    allow_removals: bool = False,
) -> FineTuning:
    """Train a Caffe model further on `data`, and compare it with the original on held-out people.

    `data` is a folder per person, a list, or an aligned set, and so is `good`: good photos of other
    people, on which the cost is measured. `settings` gives the head and the schedule.
    A second call continues the first, and `restart` deletes its snapshots and models instead.
    """
    root, trainer = Path(out), Trainer(engine, precision, gpus, threads)
    settings = _checked(settings or Settings())
    original = _tunable(load(model, runtime=trainer.runtime), root)
    (network,) = original.networks
    finder = FaceFinder(detector=detector, threads=trainer.runtime.cores)
    preparation = Preparation(
        Path(data),
        replace(finder, landmarks=landmarks),
        network.preprocessing.template.name,
        hold_out=_hold_out(Path(data), hold_out),
        allow_removals=allow_removals,
    )
    with open_run(root) as record:
        if record.steps and "model" not in (record.inputs_of(root / "solvers") or {}):
            raise InputError(f"{root} holds another kind of run. Name another {argument('out')}.")
        check_destination(root / "report")
        context = RunContext(record, trainer, network.note, restart)
        with preparation.for_run(root / "data") as faces:
            if not faces.held_out_people:
                raise InputError(
                    f"{data} holds nobody out, so the models cannot be compared. Prepare it with "
                    f"{argument('hold_out')}."
                )
            net = TuningRun.of(context, network, trainer.adapted(settings), faces)
            net.check()
        good_photos = good_benchmark(good, faces, finder, root / "good")
        log.info("Stop it at any time: the same command continues.")
        set_up_all([net])
        tuned, report = _compare_and_choose(net, original, good_photos)
        report.write(root / "report")
        log.info("The report is %s", root / "report/report.html")
    chosen, tuned = (
        load(folder, runtime=trainer.runtime, detector=detector)
        for folder in (root / "model", tuned.folder)
    )
    return FineTuning(chosen, tuned, report)


def _checked(settings: Settings) -> Settings:
    for name in _UNUSED_SETTINGS:
        if getattr(settings, name):
            raise InputError(f"Fine-tuning keeps the model's net, and takes no {argument(name)}.")
    return replace(settings, batch=settings.batch or RECIPE.batch)


def _tunable(model: Model, root: Path) -> Model:
    if len(model.networks) > 1:
        raise InputError(
            f"{model.folder} is a cascade, and only one net can be tuned at a time. Name one of: "
            f"{', '.join(str(x.folder) for x in model.networks)}. {command('calibrate')} joins "
            "models into a cascade again."
        )
    if not model.networks[0].is_caffe:
        raise InputError(
            f"{model.label} is an ONNX model, and only a Caffe model can be tuned. A Caffe net can "
            f"learn from it: pass it to {command('run')} as {argument('teacher')}."
        )
    if model.folder.resolve().is_relative_to(root.resolve()):
        raise InputError(f"{model.folder} would be replaced. Name another {argument('out')}.")
    return replace(model, scorers=()) if model.missing_guard else model


def _hold_out(data: Path, asked: int | None) -> int | None:
    """By default a quarter of the people, since a tenth could seldom show which model is better."""
    if is_aligned_set(data):
        if asked is not None:
            raise InputError(f"{data} is prepared already, and keeps its own held-out people.")
        return None
    photos = Counter(photo.person for photo in list_photos(data)[0])
    pairable, least = sum(count > 1 for count in photos.values()), MIN_HELD_OUT
    if pairable < least + 2:
        raise InputError(
            f"Fine-tuning takes {least + 2} people with two photos or more, and {data} has "
            f"{pairable}. Hundreds make it worth while."
        )
    if asked is not None and not least <= asked <= pairable - 2:
        raise InputError(f"{argument('hold_out')} must be from {least} to {pairable - 2}.")
    return asked or min(max(pairable // 4, least), _MOST_HELD_OUT)


def _compare_and_choose(
    net: TuningRun, original: Model, good: Benchmark | None
) -> tuple[Model, TuningReport]:
    """Train and calibrate, and write the better model. Return the tuned one."""
    network, faces = net.train(), net.faces
    calibration = Recalibration.like(original, faces)
    bare = Model(network.folder, ((network,),), original.runtime)
    tuned = calibration.apply(net.context, bare, bare.folder, "tuned")
    own = _before_and_after(original, tuned, held_out_benchmark(faces, calibration.compared))
    is_better = bool(tuned.scorers) and own.is_better
    chosen, folder = tuned if is_better else original, net.root / "model"
    if not chosen.scorers:
        chosen = calibration.apply(net.context, chosen, folder, "original")
    _hand_over(net.context.record, chosen, folder)
    method = {
        "original": str(original.folder),
        "data": faces.source,
        "trained_on": f"{faces.images:,} faces of {faces.people:,} people",
        "loss": str(net.settings.head),
        "steps": read_solver(net.root / "solvers/solver.prototxt").settings.max_iter,
    }
    return tuned, TuningReport(
        f"{original.label}, fine-tuned",
        "tuned" if is_better else "original",
        own,
        _before_and_after(original, tuned, good) if good else None,
        method,
        [*calibration.notes, *original.notes],
    )


def _before_and_after(original: Model, tuned: Model, benchmark: Benchmark) -> BeforeAndAfter:
    def scored(model: Model) -> Report:
        return assess(model, benchmark, None if model.scorers else ScorerSettings("cosine"))

    return BeforeAndAfter(benchmark.title, len(benchmark.people), scored(original), scored(tuned))


def _hand_over(record: Record, model: Model, folder: Path) -> None:
    """Copy the model, unless it is there already, perhaps with the user's own calibration."""
    inputs = {"networks": model.digest}
    if record.is_done(folder, inputs) and (folder / MANIFEST).exists():
        return
    record.forget(folder)
    if model.scorers:
        save_model(model, folder)
    else:
        network = model.networks[0].calibrated_at(None)
        (folder / MANIFEST).unlink(missing_ok=True)
        for file in network.files:
            write_file(folder / file.name, file.read_bytes())
        replace(network, folder=folder).write_manifest()
    record.finish(folder, inputs)
