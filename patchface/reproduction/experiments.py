"""Each paper's models, trained and then scored on every benchmark at hand."""

from dataclasses import dataclass
from pathlib import Path

from patchface import benchmark as benchmarks
from patchface.cascade import load_cascade
from patchface.eval import paper_tables
from patchface.eval.paper_tables import CASCADE, YTF, Results, combined_name
from patchface.faces.aligned_set import AlignedSet, split_people
from patchface.reproduction.given import Given
from patchface.reproduction.patch_study import PatchStudy
from patchface.reproduction.scope import Scope
from patchface.runtime import Runtime
from patchface.subsets import measured_subsets
from patchface.workflows import cascade_run
from patchface.workflows.net_run import Trainer, discard_training


@dataclass(frozen=True)
class Experiments:
    scope: Scope
    root: Path
    trainer: Trainer
    note: str
    restart: bool

    def patch_paper(self, faces: AlignedSet, given: Given, results: Results) -> None:
        choosing, reported = (
            benchmarks.held_out_benchmark(faces.root, half)
            for half in split_people(faces.held_out(), faces.held_out_people // 2)
        )
        for family in self.scope.families if self.restart else ():
            for folder in self.root.glob(f"nets/*{family}*"):
                discard_training(folder)  # all, since the search may not come the same way again
        measurings = given.of("patch", reported, self.root)
        study = PatchStudy(faces, choosing, self.scope, self.root / "nets", self.trainer, self.note)
        for name, model in study.models():
            # YouTube Faces is long, and only Tables 3 and 6 need it.
            in_tables = name.endswith((combined_name("", 2), paper_tables.finetuned_name("")))
            for title, measuring in measurings.items():
                if title != YTF or in_tables:
                    results.outcomes[name, title] = measuring(load_cascade(model.folder))[0]
        results.combinations = study.combinations
        stills = measurings[results.stills].benchmark
        results.subsets = {
            **results.subsets,
            **measured_subsets(stills, faces.template, Runtime().cores),
        }

    def cascade_paper(self, faces: AlignedSet, given: Given, results: Results) -> None:
        model, unseen = cascade_run.train_cascade(
            faces,
            self.scope.cascade_settings,
            self.root / "cascade",
            self.trainer,
            self.note,
            candidates=self.scope.candidates,
            keep=self.scope.keep,
            restart=self.restart,
        )
        held_out = benchmarks.held_out_benchmark(faces.root, unseen)
        for title, measuring in given.of("cascade", held_out, self.root).items():
            results.outcomes[CASCADE, title], figures, folder = measuring(model)
            if title == results.stills:
                results.cascade = figures
                results.pictures = {x.stem: x.read_bytes() for x in folder.glob("*.png")}
