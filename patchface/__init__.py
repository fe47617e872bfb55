"""Multi-patch face verification in Caffe. Each command has a function here; see docs/api.md."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# OpenVINO reports its own import over the network unless this is set first.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

if TYPE_CHECKING:
    from patchface.calibration.calibrate import calibrate as calibrate
    from patchface.engines.caffe.install import install_caffe as install_caffe
    from patchface.evaluation.blufr import evaluate_blufr as evaluate_blufr
    from patchface.evaluation.compare import compare_reports as compare_reports
    from patchface.evaluation.evaluate import evaluate_lfw as evaluate_lfw
    from patchface.evaluation.evaluate import evaluate_pairs as evaluate_pairs
    from patchface.evaluation.evaluate import evaluate_scores as evaluate_scores
    from patchface.evaluation.evaluate import evaluate_ytf as evaluate_ytf
    from patchface.evaluation.people import evaluate_people as evaluate_people
    from patchface.faces.face import Face as Face
    from patchface.files.errors import DivergedError as DivergedError
    from patchface.files.errors import InputError as InputError
    from patchface.gen.settings import Settings as Settings
    from patchface.inference.runtime import Runtime as Runtime
    from patchface.model.detecting import detect as detect
    from patchface.model.embeddings import embed as embed
    from patchface.model.exporting import export as export
    from patchface.model.importing import import_model as import_model
    from patchface.model.loading import load as load
    from patchface.model.model import Model as Model
    from patchface.model.verdict import Verdict as Verdict
    from patchface.preparation.prepare import prepare as prepare
    from patchface.reproduction.reproduce import reproduce as reproduce
    from patchface.search.auditing import audit as audit
    from patchface.search.clustering import cluster as cluster
    from patchface.search.enrolment import enrol as enrol
    from patchface.search.enrolment import list_people as list_people
    from patchface.search.enrolment import remove_people as remove_people
    from patchface.search.gallery import Gallery as Gallery
    from patchface.search.gallery import Match as Match
    from patchface.search.gallery import open_gallery as open_gallery
    from patchface.search.identifying import identify as identify
    from patchface.training.finetune import finetune as finetune
    from patchface.training.generate import generate as generate
    from patchface.training.run import run as run
    from patchface.training.summarise import summarise as summarise
    from patchface.training.train import train as train

# Each name is imported on first use, so that a command loads only the libraries that it needs.
_HOMES = {
    "DivergedError": "files.errors",
    "Face": "faces.face",
    "Gallery": "search.gallery",
    "InputError": "files.errors",
    "Match": "search.gallery",
    "Model": "model.model",
    "Runtime": "inference.runtime",
    "Settings": "gen.settings",
    "Verdict": "model.verdict",
    "audit": "search.auditing",
    "calibrate": "calibration.calibrate",
    "cluster": "search.clustering",
    "compare_reports": "evaluation.compare",
    "detect": "model.detecting",
    "embed": "model.embeddings",
    "enrol": "search.enrolment",
    "evaluate_blufr": "evaluation.blufr",
    "evaluate_lfw": "evaluation.evaluate",
    "evaluate_pairs": "evaluation.evaluate",
    "evaluate_people": "evaluation.people",
    "evaluate_scores": "evaluation.evaluate",
    "evaluate_ytf": "evaluation.evaluate",
    "export": "model.exporting",
    "finetune": "training.finetune",
    "generate": "training.generate",
    "identify": "search.identifying",
    "import_model": "model.importing",
    "install_caffe": "engines.caffe.install",
    "list_people": "search.enrolment",
    "load": "model.loading",
    "open_gallery": "search.gallery",
    "prepare": "preparation.prepare",
    "remove_people": "search.enrolment",
    "reproduce": "reproduction.reproduce",
    "run": "training.run",
    "summarise": "training.summarise",
    "train": "training.train",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'patchface' has no attribute {name!r}")
        return getattr(import_module(f"patchface.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted(_HOMES)
