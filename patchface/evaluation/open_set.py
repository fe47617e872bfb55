"""A model on all pairs and on galleries: the part that `eval people` and `eval blufr` share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from patchface.eval.all_pairs import HIGHEST_RATE, AllPairs
from patchface.eval.error_rates import Accepts
from patchface.eval.identification import Split, search_tallies
from patchface.eval.population import Population
from patchface.eval.rates import Rates
from patchface.eval.report.open_set import Impostors, OpenSetReport, Result
from patchface.eval.report.plots import mistakes_plot
from patchface.eval.score_matrix import ScoreMatrix
from patchface.eval.scoring.cascade import CalibratedScorer, Thresholds
from patchface.eval.scoring.examples import Examples
from patchface.eval.scoring.fitting import PLAIN, fit_scorer, plain_scorer
from patchface.evaluation.features import Embedded, fitting_fact
from patchface.evaluation.job import Job
from patchface.faces.labelled import LabelledPhotos
from patchface.model.provenance import overlap_warning
from patchface.progress import progress

_LISTED = 12


@dataclass(frozen=True)
class Trial:
    """What is measured with one fit of the scorer. The arrays are indices of faces."""

    training: np.ndarray
    test: np.ndarray
    splits: Sequence[Split]


@dataclass(frozen=True)
class _Measured:
    result: Result
    highest: list[tuple[float, int, int]]
    """Impostor pairs, each as its score and two faces."""
    settled_impostors: float


@dataclass(frozen=True)
class OpenSet:
    job: Job
    faces: LabelledPhotos
    names: Sequence[str]
    """What a report calls each photo."""
    embedded: Embedded
    population: Population
    trials: Sequence[Trial]

    def report(
        self, protocol: Literal["people", "blufr"], title: str, facts: dict[str, object]
    ) -> OpenSetReport:
        model, settings = self.job.model, self.job.settings
        found = {name: self._measure(name) for name in self._scorers}
        notes = [*model.notes, *self.embedded.notes]
        if "cascade" in found and (settled := found["cascade"].settled_impostors):
            notes.append(
                f"The early stages accept {100 * settled:.2g}% of the impostor pairs, whatever the "
                "last stage's threshold, so the cascade cannot be measured at a lower rate."
            )
        highest = found.get("last stage alone", found[self._scorers[0]]).highest
        people = self.faces.people.tolist()
        impostors = [
            Impostors(score, (self.names[a], self.names[b]), (people[a], people[b]))
            for score, a, b in highest
        ]
        method = {
            **facts,
            "people": self.population.people,
            "gallery_size": len(self.trials[0].splits[0].gallery),
            **self.embedded.facts,
            "fitting": fitting_fact(model, settings, "on each trial's training people"),
        }
        return OpenSetReport(
            f"{model.label} on {title}",
            protocol,
            {name: x.result for name, x in found.items()},
            impostors,
            method,
            notes,
            "" if settings else overlap_warning(model, self.faces.photos, set(people)),
            pictures={"mistakes": self._picture(highest)} if self.job.mistakes else {},
        )

    def accepts(self, group: np.ndarray, threshold: float | None) -> Accepts:
        """By the first scorer. With no `threshold`, these are the model's own verdicts."""
        stages = self._stages(self._scorers[0], self.trials[0])
        with _shares_done("Deciding all pairs") as show:
            matrix = ScoreMatrix(stages, self.embedded.features, partial(show, 0, 1))
            return Accepts.of(matrix, self.population, group, threshold)

    @property
    def _scorers(self) -> list[str]:
        """The first gives the result. Plain cosine always stands beside it."""
        model, settings = self.job.model, self.job.settings
        if settings is None and len(model.stages) > 1:
            return ["cascade", "last stage alone", "cosine"]
        name = settings.name if settings else model.scorers[0].scorer.name
        return list(dict.fromkeys([name, "cosine"]))

    def _stages(self, name: str, trial: Trial) -> Sequence[CalibratedScorer]:
        own, settings, widths = self.job.model.scorers, self.job.settings, self.embedded.widths
        if settings is None and name == self._scorers[0]:
            return own
        if name == "last stage alone":
            return own[-1:]
        if settings is None or name in PLAIN:
            scorer = plain_scorer(name, widths)
        else:
            examples = Examples.of_people(self.population.person[trial.training])
            scorer = fit_scorer(settings, self.embedded.features[trial.training], widths, examples)
        return [CalibratedScorer(scorer, Thresholds(0, 0, 0))]

    def _measure(self, name: str) -> _Measured:
        verified, identified, highest, settled = [], [], [], 0.0
        population, count = self.population, len(self.trials)
        with _shares_done(f"Scoring all pairs by {name}") as show:
            for done, trial in enumerate(self.trials):
                stages = self._stages(name, trial)
                matrix = ScoreMatrix(stages, self.embedded.features, partial(show, done, count))
                pairs = AllPairs.of(matrix, population, trial.test)
                verified.append(Rates.of(pairs.tallies(), HIGHEST_RATE))
                identified += [
                    Rates.of(search_tallies(matrix, population, x)) for x in trial.splits
                ]
                highest += [(matrix.score(*x), *x) for x in pairs.highest_impostors(_LISTED)]
                settled = max(settled, pairs.settled_impostors)
        # Trials share photos, so the same two people come up in several.
        by_people = {frozenset(population.person[list(x[1:])]): x for x in sorted(highest)}
        result = Result(Rates.joined(verified), Rates.joined(identified))
        return _Measured(result, sorted(by_people.values(), reverse=True)[:_LISTED], settled)

    def _picture(self, pairs: Sequence[tuple[float, int, int]]) -> bytes:
        template = self.job.model.networks[0].preprocessing.template
        shown = [
            (np.hstack([self.faces.photos[n].crop(template).image for n in faces]), f"{score:.3g}")
            for score, *faces in pairs
        ]
        return mistakes_plot({"Their faces": shown})


@contextmanager
def _shares_done(title: str) -> Iterator[Callable[[int, int, float], None]]:
    """Progress in hundredths: from the rounds done, all rounds, and a share of the next."""
    with progress(title, 100) as bar:
        yield lambda done, rounds, share: bar.update(int(100 * (done + share) / rounds))
