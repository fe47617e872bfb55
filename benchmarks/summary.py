"""`make results`: the tables and the plot of docs/results.md, from the runs in results/."""

import json
from pathlib import Path
from typing import Any

from benchmarks.pages import Table, markdown, with_section
from patchface.eval.comparison import compare
from patchface.eval.datasets.score_file import read_outcome
from patchface.eval.protocol import Outcome
from patchface.eval.report.plots import roc_plot
from patchface.files.text import read_text
from patchface.files.writing import write_file
from patchface.reproduction import papers

RUNS = Path(__file__).with_name("results")
PAGE = RUNS.parent.parent / "docs/results.md"

_PAPERS = {
    "mfm-facenet": "",
    "mfm-facenet/euclidean": papers.CASCADE_NETS[0][0],
    "mfm-facenet/joint-bayesian": "",
    "mfm-facenet/large-margin": papers.CASCADE_STAGES["Stage 1"][0],
    "mfm-facenet-modern": "",
    "mfm-facenet-distilled": "",
    "resnet18/softmax": "",
    "resnet18": "",
    "separate-res/softmax": papers.PATCH_TABLE_3["Separate-Res"][0],
    "separate-res": "",
    "joint-res/softmax": papers.PATCH_TABLE_3["Joint-Res"][0],
    "joint-res": papers.PATCH_TABLE_5["Joint-Res"],
    "joint-res-shared/softmax": "",
    "joint-res-shared": "",
    "cascade": papers.CASCADE_TABLE_2["The cascade"],
    "cascade-distilled": "",
    "mobilefacenet": "",
    "small-caffe": "",
    "small-torch": "",
}
"""Each run in the table, with the figure that its paper gives for the same net and scorer."""
_RESNETS = ("resnet18", "separate-res", "joint-res", "joint-res-shared")
_COMPARED = {
    "joint": [
        ("joint-res/softmax", "separate-res/softmax"),
        ("joint-res", "separate-res"),
        ("separate-res", "resnet18"),
        ("joint-res-shared", "joint-res"),
    ],
    "centre": [(name, f"{name}/softmax") for name in _RESNETS],
    "engines": [("small-caffe", "small-torch")],
}
_DRAWN = (
    "mobilefacenet",
    "cascade-distilled",
    "mfm-facenet-distilled",
    "mfm-facenet-modern",
    "joint-res",
    "cascade",
)


def page() -> str:
    sections = {
        "runs": markdown(_runs()),
        "cascades": markdown(_cascades()),
        "int8": markdown(_int8()),
    }
    for name, rivals in _COMPARED.items():
        verdicts = (
            compare(_outcome(a), _outcome(b)).sentence(f"`{a}`", f"`{b}`") for a, b in rivals
        )
        sections[name] = "\n".join(f"- {verdict}" for verdict in verdicts)
    text = read_text(PAGE)
    for name, section in sections.items():
        text = with_section(text, name, section)
    return text


def _outcome(run: str) -> Outcome:
    return read_outcome(RUNS / run / "scores.csv")


def _report(run: str) -> dict[str, Any]:
    return json.loads(read_text(RUNS / run / "report.json"))


def _accuracy(run: str) -> str:
    outcome = _outcome(run)
    return f"{100 * outcome.accuracy:.2f} ± {100 * outcome.standard_error:.2f}"


def _runs() -> Table:
    return [
        ["Run", "Scorer", "LFW, %", "The paper's, %"],
        *([f"`{run}`", _report(run)["scorer"], _accuracy(run), x] for run, x in _PAPERS.items()),
    ]


def _cascades() -> Table:
    rows = [
        [
            "Run",
            "LFW, %",
            "Its last stage alone",
            "Pairs settled by each stage",
            "ms a face",
            "ms for each stage",
        ]
    ]
    for run in ("cascade-distilled", "cascade-distilled/cautious", "cascade"):
        report = _report(run)
        stages = report["stages"]
        shares = ", ".join(f"{stage['share']:.1%}" for stage in stages)
        times = " + ".join(f"{stage['milliseconds']:.2f}" for stage in stages)
        alone = f"{100 * stages[-1]['accuracy']:.2f}"
        rows.append(
            [f"`{run}`", _accuracy(run), alone, shares, f"{report['mean_milliseconds']:.2f}", times]
        )
    return rows


def _int8() -> Table:
    rows = [["LFW, %", "fp32", "int8", "Points that int8 gains"]]
    for run in ("mobilefacenet", "mfm-facenet-distilled"):
        exact, fast = f"{run}/fp32", run
        gain = compare(_outcome(fast), _outcome(exact))
        change = f"{100 * gain.difference:+.2f} ± {100 * gain.standard_error:.2f}"
        rows.append([f"`{run}`", _accuracy(exact), _accuracy(fast), change])
    return rows


if __name__ == "__main__":
    write_file(PAGE, page())
    write_file(PAGE.with_name("roc.png"), roc_plot({run: _outcome(run) for run in _DRAWN}))
