"""Multi-patch face verification in Caffe. Each command has a function here; see docs/api.md."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# OpenVINO reports its own import over the network unless this is set first.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

if TYPE_CHECKING:
    from patchface.engines.caffe.install import install_caffe as install_caffe
    from patchface.files.errors import DivergedError as DivergedError
    from patchface.files.errors import InputError as InputError
    from patchface.gen.settings import Settings as Settings
    from patchface.reproduction.reproduce import reproduce as reproduce
    from patchface.runtime import Runtime as Runtime
    from patchface.verifier import Verdict as Verdict
    from patchface.verifier import Verifier as Verifier
    from patchface.verifier import load as load
    from patchface.workflows.calibrate import calibrate as calibrate
    from patchface.workflows.embed import embed as embed
    from patchface.workflows.evaluate import evaluate_lfw as evaluate_lfw
    from patchface.workflows.evaluate import evaluate_pairs as evaluate_pairs
    from patchface.workflows.evaluate import evaluate_scores as evaluate_scores
    from patchface.workflows.evaluate import evaluate_ytf as evaluate_ytf
    from patchface.workflows.exchange import export as export
    from patchface.workflows.exchange import import_model as import_model
    from patchface.workflows.generate import generate as generate
    from patchface.workflows.prepare import prepare as prepare
    from patchface.workflows.run import run as run
    from patchface.workflows.summarise import summarise as summarise
    from patchface.workflows.train import train as train

# Each name is imported on first use, so that a command loads only the libraries that it needs.
_HOMES = {
    "DivergedError": "files.errors",
    "InputError": "files.errors",
    "Runtime": "runtime",
    "Settings": "gen.settings",
    "Verdict": "verifier",
    "Verifier": "verifier",
    "calibrate": "workflows.calibrate",
    "embed": "workflows.embed",
    "evaluate_lfw": "workflows.evaluate",
    "evaluate_pairs": "workflows.evaluate",
    "evaluate_scores": "workflows.evaluate",
    "evaluate_ytf": "workflows.evaluate",
    "export": "workflows.exchange",
    "generate": "workflows.generate",
    "import_model": "workflows.exchange",
    "install_caffe": "engines.caffe.install",
    "load": "verifier",
    "prepare": "workflows.prepare",
    "reproduce": "reproduction.reproduce",
    "run": "workflows.run",
    "summarise": "workflows.summarise",
    "train": "workflows.train",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'patchface' has no attribute {name!r}")
        return getattr(import_module(f"patchface.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted(_HOMES)
