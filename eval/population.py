"""Whose each face is, and the parts into which a jackknife divides the people."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_PARTS = 20


@dataclass(frozen=True)
class Population:
    """Arrays with one entry for each photo."""

    person: np.ndarray
    """Numbered from 0, in the order of their names."""
    usable: np.ndarray
    """A photo without a face fails its genuine pairs, and is in no impostor pair."""

    @classmethod
    def of(cls, names: np.ndarray, usable: np.ndarray) -> Population:
        return cls(np.unique(names, return_inverse=True)[1], usable)

    @cached_property
    def people(self) -> int:
        return int(self.person.max()) + 1

    @property
    def parts(self) -> int:
        return min(self.people, _PARTS)

    @cached_property
    def part(self) -> np.ndarray:
        """It follows from the names alone, so that two reports on the same people can be paired."""
        return (np.random.default_rng(0).permutation(self.people) % self.parts)[self.person]

    def samples(self, faces: np.ndarray) -> list[np.ndarray]:
        """Masks of these faces: all of them, and then all but each part's."""
        return [self.part[faces] != part for part in range(-1, self.parts)]

    def partners(self, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of these faces, the number of its genuine and its impostor pairs among them."""
        person, usable = self.person[faces], self.usable[faces]
        own, own_usable = (np.bincount(x, minlength=self.people) for x in (person, person[usable]))
        return own[person] - 1, np.where(usable, usable.sum() - own_usable[person], 0)

    def pairs(self, faces: np.ndarray) -> tuple[int, int]:
        """The numbers of genuine and of impostor pairs among these faces."""
        genuine, impostors = self.partners(faces)
        return int(genuine.sum()) // 2, int(impostors.sum()) // 2
