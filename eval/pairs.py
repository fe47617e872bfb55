"""Pairs of faces in folds, and a balanced sample of them from labelled faces."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

FOLDS = 10

_PEOPLE_IN_A_FOLD = 3
_BLOCK = 512


class Comparer(Protocol):
    def compare(self, a: np.ndarray, b: np.ndarray) -> np.ndarray: ...

    def compare_all(self, a: np.ndarray, b: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Pairs:
    """Four arrays of one length. `first` and `second` index a list of faces."""

    first: np.ndarray
    second: np.ndarray
    same: np.ndarray
    fold: np.ndarray

    def faces(self, chosen: np.ndarray) -> np.ndarray:
        """The faces in the pairs that a boolean mask selects."""
        return np.union1d(self.first[chosen], self.second[chosen])

    def __getitem__(self, chosen: np.ndarray) -> Pairs:
        return Pairs(self.first[chosen], self.second[chosen], self.same[chosen], self.fold[chosen])

    def apply(
        self, compare: Callable[[np.ndarray, np.ndarray], np.ndarray], rows: np.ndarray
    ) -> np.ndarray:
        """`compare` on the two rows of each pair, a block at a time, so that memory stays flat."""
        scores = np.empty(len(self.first))
        for start in range(0, len(scores), _BLOCK):
            block = slice(start, start + _BLOCK)
            scores[block] = compare(rows[self.first[block]], rows[self.second[block]])
        return scores

    def scores(self, scorer: Comparer, points: np.ndarray) -> np.ndarray:
        return self.apply(scorer.compare, points)


@dataclass(frozen=True)
class PairList:
    names: list[str]
    """Each photo or video once."""
    pairs: Pairs

    @classmethod
    def of(cls, rows: Sequence[tuple[str, str, bool, int]]) -> PairList:
        """From two names, whether they are the same person, and the fold."""
        index: dict[str, int] = {}
        numbered = [
            [index.setdefault(a, len(index)), index.setdefault(b, len(index)), *rest]
            for a, b, *rest in rows
        ]
        first, second, same, fold = np.array(numbered).T
        return cls(list(index), Pairs(first, second, same.astype(bool), fold))


def sample_pairs(people: np.ndarray, each: int = 300, seed: int = 0) -> Pairs:
    """Folds like LFW's: nobody is in two, and each has as many genuine as impostor pairs.

    A fold has at most `each` of each kind. `people` names the person in each face; there must be
    four, each with two faces or more.
    """
    random = np.random.default_rng(seed)
    _, person = np.unique(people, return_inverse=True)
    count = int(person.max()) + 1
    folds = min(FOLDS, max(2, count // _PEOPLE_IN_A_FOLD))
    fold_of = (random.permutation(count) % folds)[person]
    rows = []
    for fold in range(folds):
        # Sorted by person, a face's genuine partners follow it, and its impostors follow those.
        faces = np.flatnonzero(fold_of == fold)
        faces = faces[np.argsort(person[faces], kind="stable")]
        following = np.arange(1, len(faces) + 1)
        others = np.searchsorted(person[faces], person[faces], side="right")
        spans = [(following, others - following), (others, len(faces) - others)]
        size = min(each, *(lengths.sum() for _, lengths in spans))
        for starts, lengths in spans:
            ends = np.cumsum(lengths)
            picks = np.sort(random.choice(ends[-1], size, replace=False))
            first = np.searchsorted(ends, picks, side="right")
            second = starts[first] + picks - (ends - lengths)[first]
            rows.append([faces[first], faces[second], np.full(size, fold + 1)])
    first, second, fold_numbers = np.concatenate(rows, axis=1)
    return Pairs(first, second, person[first] == person[second], fold_numbers)
