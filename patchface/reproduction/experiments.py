"""Each paper's models, trained and then scored on every benchmark at hand."""

from patchface.evaluation.benchmark import held_out_benchmark
from patchface.evaluation.subsets import measured_subsets
from patchface.model.loading import load
from patchface.reproduction.benchmarks import Benchmarks
from patchface.reproduction.paper_tables import CASCADE, YTF, Results, combined_name, finetuned_name
from patchface.reproduction.patch_study import PatchStudy
from patchface.training.cascade_run import CascadeRun


def patch_paper(study: PatchStudy, given: Benchmarks, results: Results) -> None:
    record, runtime = study.context.record, study.context.trainer.runtime
    benchmarks = given.of("patch", held_out_benchmark(study.faces, study.halves[1]))
    for name, network in study.networks():
        model = load(network.folder, runtime=runtime)
        # YouTube Faces is long, and only Tables 3 and 6 need it.
        in_tables = name.endswith((combined_name("", 2), finetuned_name("")))
        for title, benchmark in benchmarks.items():
            if title != YTF or in_tables:
                results.outcomes[name, title] = benchmark.score(model, record).outcome
    results.combinations = study.combinations
    stills = benchmarks[results.stills].benchmark
    measured = measured_subsets(stills, study.faces.template, runtime.cores)
    results.subsets = {**results.subsets, **measured}


def cascade_paper(run: CascadeRun, given: Benchmarks, results: Results) -> None:
    model, unseen = run.train()
    for title, benchmark in given.of("cascade", unseen).items():
        results.outcomes[CASCADE, title], figures, folder = benchmark.score(
            model, run.context.record
        )
        if title == results.stills:
            results.cascade = figures
            results.pictures = {x.stem: x.read_bytes() for x in folder.glob("*.png")}
