"""Choosing the patches whose features work best together."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from patchface.eval.scoring.logistic import logistic_loss

Loss = Callable[[list[int]], float]
"""Of a combination of patches."""


def ranked(candidates: Iterable[int], chosen: list[int], loss: Loss) -> list[int]:
    """The patches that could be added to those chosen, the best first."""
    return sorted((n for n in candidates if n not in chosen), key=lambda n: loss([*chosen, n]))


def greedy_search(
    candidates: Callable[[list[int]], Iterable[int]], loss: Loss, chosen: list[int], count: int
) -> Iterator[list[int]]:
    """Ever longer combinations, up to `count` patches: each adds the best of its `candidates`."""
    while len(chosen) < count:
        chosen = [*chosen, ranked(candidates(chosen), chosen, loss)[0]]
        yield chosen


def select_patches(scores: Sequence[np.ndarray], same: np.ndarray, count: int) -> list[int]:
    """Start from patch 0, and keep adding the patch that most improves the sum of the scores."""

    def loss(patches: list[int]) -> float:
        return logistic_loss(np.sum([scores[n] for n in patches], axis=0), same)

    *_, chosen = greedy_search(lambda _: range(len(scores)), loss, [0], count)
    return chosen
