"""What a scorer may learn from."""

from dataclasses import dataclass

import numpy as np

from patchface.eval.pairs import Pairs, sample_pairs

_PAIRS_A_FOLD = 5000


@dataclass(frozen=True)
class Examples:
    """Indices into one array of features."""

    faces: np.ndarray
    """For PCA."""
    members: np.ndarray
    people: np.ndarray
    """For Joint Bayesian: faces, and the person of each."""
    pairs: Pairs

    @classmethod
    def of_people(cls, people: np.ndarray) -> Examples:
        """Outside people, whose names are known."""
        faces = np.arange(len(people))
        return cls(faces, faces, people, sample_pairs(people, each=_PAIRS_A_FOLD))

    @classmethod
    def of_pairs(cls, pairs: Pairs, training: np.ndarray) -> Examples:
        """The restricted protocol: with no names, each genuine pair counts as one person.

        No face of a pair outside the mask `training` is used.
        """
        faces = np.setdiff1d(pairs.faces(training), pairs.faces(~training))
        usable = pairs[np.isin(pairs.first, faces) & np.isin(pairs.second, faces)]
        genuine = usable[usable.same]
        people = np.tile(np.arange(len(genuine.same)), 2)
        return cls(faces, np.r_[genuine.first, genuine.second], people, usable)

    def split(self) -> tuple[Examples, Pairs]:
        """Fewer examples, and pairs of the other people on which to choose a scorer's settings."""
        aside = np.isin(self.pairs.fold, np.unique(self.pairs.fold)[::3])
        seen = self.people[np.isin(self.members, self.pairs.faces(aside))]
        kept = ~np.isin(self.people, seen)
        rest = Examples(self.faces, self.members[kept], self.people[kept], self.pairs[~aside])
        return rest, self.pairs[aside]
