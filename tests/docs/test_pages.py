"""The manual's figures are those of the recorded runs, and its links lead somewhere."""

import json
import os
import re
import sys
from unittest.mock import patch

import pytest

from patchface.eval.datasets.score_file import read_outcome

from support import ROOT

# The package is not installed, and it changes the environment for the sake of its timings.
with patch.object(sys, "path", [*sys.path, str(ROOT)]), patch.dict(os.environ):
    from benchmarks import summary
    from benchmarks.pages import with_section


def test_the_results_page_is_not_stale():
    assert summary.page() == summary.PAGE.read_text(), "run `make results`"


def test_each_recorded_report_is_that_of_its_scores():
    reports = list(summary.RUNS.rglob("report.json"))
    assert len(reports) > 10
    for report in reports:
        outcome = read_outcome(report.with_name("scores.csv"))
        assert (len(outcome.same), outcome.accuracy) == (
            6000,
            json.loads(report.read_text())["accuracy"],
        )


def test_a_section_replaces_only_itself():
    page = "<!-- a -->\n<!-- end -->\nprose\n<!-- b -->\nold\n<!-- end -->\n"
    assert with_section(with_section(page, "a", r"\1"), "b", "new") == (
        "<!-- a -->\n\\1\n<!-- end -->\nprose\n<!-- b -->\nnew\n<!-- end -->\n"
    )


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda x: x.name
)
def test_links_lead_to_pages_and_headings(page):
    for file, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]
