"""Fitting each kind of scorer, on outside people or inside each fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from patchface.eval.pairs import Pairs
from patchface.eval.protocol import Scoring
from patchface.eval.scoring.examples import Examples
from patchface.eval.scoring.joint_bayesian import JointBayesian, fit_joint_bayesian
from patchface.eval.scoring.large_margin import LargeMargin, choose_schedule, epochs
from patchface.eval.scoring.logistic import fit_logistic, logistic_loss
from patchface.eval.scoring.pca import KEPT_VARIANCE, Pca, fit_pca
from patchface.eval.scoring.scorers import Scorer, centred_cosines
from patchface.files.errors import InputError
from patchface.files.naming import argument

PLAIN = ("cosine", "euclidean")
LEARNED = ("joint-bayesian", "large-margin")
SCORERS = ("pca-cosine", *PLAIN, *LEARNED)

_MAX_DIMENSIONS = 1024
_SHRINKAGES = (1.0, 0.9, 0.7, 0.5, 0.3, 0.1, 0.01)


@dataclass(frozen=True)
class ScorerSettings:
    """A scorer before it is fitted."""

    name: str
    pca: float | None = None
    """The share of the variance to keep if below 1, else the dimensions."""
    start: str = "em"
    """Where the large-margin metric starts: at Joint Bayesian's, or at the paper's `random` one."""

    def __post_init__(self) -> None:
        if self.name not in SCORERS:
            raise InputError(f"No scorer is named {self.name!r}. Choose: {', '.join(SCORERS)}.")
        if not (0 < self.keep < 1 or (self.keep > 1 and float(self.keep).is_integer())):
            raise InputError(
                f"{argument('pca')} is a share of the variance below 1, or a dimension from 2 up."
            )
        if self.start not in ("em", "random"):
            raise InputError(f"{argument('start')} is em or random, not {self.start!r}.")

    @property
    def keep(self) -> float:
        return KEPT_VARIANCE if self.pca is None else self.pca


def plain_scorer(name: str, widths: Sequence[int]) -> Scorer:
    """Several nets count alike, whatever the size of their features."""
    lengths = np.ones(len(widths)) if len(widths) > 1 else None
    return Scorer(name, np.array(widths), np.zeros(sum(widths), np.float32), lengths)


def fit_scorer(
    settings: ScorerSettings, features: np.ndarray, widths: Sequence[int], examples: Examples
) -> Scorer:
    """Fit to (N, D) features, of which the nets give `widths` each."""
    scorer = plain_scorer(settings.name, widths)
    if settings.name in PLAIN:
        return scorer
    if len(examples.faces) < 2:
        raise InputError("The folds share their photos, so none is left to fit on. Use cosine.")
    if settings.name == "pca-cosine":
        return replace(scorer, pca=fit_pca(scorer.reduced(features[examples.faces]), settings.keep))
    rest, validation = examples.split()
    if any(len(set(pairs.same)) < 2 for pairs in (rest.pairs, validation)):
        raise InputError(f"{settings.name} needs more folds or people to learn from. Use cosine.")
    scorer = _front(scorer, settings, features, examples)
    reduced = scorer.reduced(features)
    trial = fit_joint_bayesian(reduced[rest.members], rest.people)
    share = min(_SHRINKAGES, key=lambda share: _loss(trial.shrunk(share), reduced, validation))
    model = fit_joint_bayesian(reduced[examples.members], examples.people).shrunk(share)
    metric = model.metric()
    if settings.name == "large-margin":

        def start(fitted: JointBayesian, pairs: Pairs) -> LargeMargin:
            if settings.start == "random":
                return LargeMargin.random(reduced.shape[1]).normalised(reduced, pairs)
            return LargeMargin.like(fitted.metric()).normalised(reduced, pairs)

        first = start(trial.shrunk(share), rest.pairs)
        rate, passes = choose_schedule(first, reduced, rest.pairs, validation)
        models = epochs(start(model, examples.pairs), reduced, examples.pairs, rate)
        metric = next(islice(models, passes, None)).metric()
    return replace(scorer, metric=metric)


def _front(
    scorer: Scorer, settings: ScorerSettings, features: np.ndarray, examples: Examples
) -> Scorer:
    """Centre, give each net's features a length that matches its worth, and reduce by PCA.

    What comes out has a mean of zero, as the metrics assume.
    """
    faces = features if len(examples.faces) == len(features) else features[examples.faces]
    centre = faces.mean(axis=0, dtype=np.float64).astype(np.float32)
    weights = np.ones(1)
    if len(scorer.widths) > 1:
        parts = zip(scorer.by_net(features), scorer.by_net(centre[None]), strict=True)
        cosines = [centred_cosines(part, examples.pairs, mean) for part, mean in parts]
        weights = fit_logistic(np.column_stack(cosines), examples.pairs.same)[0]
    scorer = replace(scorer, centre=centre, lengths=np.sqrt(weights / weights.sum()))
    pca = fit_pca(scorer.reduced(faces), settings.keep, shrink=True)
    limit = _MAX_DIMENSIONS if settings.keep < 1 else None
    return replace(scorer, pca=Pca(pca.mean, pca.components[:, :limit].copy()))


def _loss(model: JointBayesian, reduced: np.ndarray, pairs: Pairs) -> float:
    metric = model.metric()
    scores = pairs.apply(lambda a, b: metric.compare(metric.points(a), metric.points(b)), reduced)
    return logistic_loss(scores, pairs.same)


def scoring(
    settings: ScorerSettings, features: np.ndarray, widths: Sequence[int], pairs: Pairs
) -> Scoring:
    """Scores for the protocol, with a scorer fitted afresh for each fold."""
    if settings.name in PLAIN:
        scores = plain_scorer(settings.name, widths).score(features, pairs)
        return lambda _: scores

    def fitted(training: np.ndarray) -> np.ndarray:
        examples = Examples.of_pairs(pairs, training)
        return fit_scorer(settings, features, widths, examples).score(features, pairs)

    return fitted
