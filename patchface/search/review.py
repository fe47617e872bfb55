"""What is wrong with a labelled set, from its embeddings."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import itemgetter

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from patchface.search.findings import Kind
from patchface.search.identities import Identities, find_identities, members, recurrences
from patchface.search.matching import Matcher, sides
from patchface.search.neighbours import nearest

type Copies = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Says which pairs of faces come from one photo, by their pixels."""

_COPY_PERCENTILE, _COPY_CANDIDATES = 95, 3
_SAME = {"closeness": 0.8, "false_matches": 0.001}
_PERHAPS_SAME = {"closeness": 0.7, "false_matches": 0.01}
"""For overlap, where a miss spoils a benchmark, and a false match costs only a few photos."""


@dataclass(frozen=True, slots=True)
class Doubt:
    """Faces are given by their indices."""

    kind: Kind
    faces: np.ndarray
    """Those that it is about, which a clean set leaves out."""
    score: float
    like: np.ndarray | None = None
    """The faces that they match: in the test set, for an overlap."""
    unlike: np.ndarray | None = None
    """For a wrong label, the faces that rightly have it."""


class Review:
    """Of (N, D) embeddings of usable faces, and the number of the person in each."""

    def __init__(
        self, matcher: Matcher, features: np.ndarray, people: np.ndarray, threads: int
    ) -> None:
        self._matcher, self._people, self._threads = matcher, people, threads
        self._left, self._right = sides(matcher.stage, features)
        self._all, self._of = find_identities(matcher, self._left, self._right, people)
        self._faces = members(self._of)
        pairs = recurrences(matcher, self._all, self._all, threads=threads, **_SAME)
        is_across = self._all.people[pairs[0]] != self._all.people[pairs[1]]
        self._matches = [x[is_across] for x in pairs]
        self._main = self._main_identities()
        """For each person, the identity that the name belongs to."""

    def doubts(self, are_copies: Copies) -> list[Doubt]:
        found = [*self._wrong_labels(), *self._duplicate_people()]
        is_out = np.zeros(len(self._people), bool)
        for doubt in found:
            is_out[doubt.faces] = True
        return [*found, *self._duplicate_photos(are_copies, is_out)]

    def overlap(self, test: Review) -> Iterator[Doubt]:
        """Each person whom the test set has too, with the best match there."""
        own, theirs = np.unique(self._main[self._people]), np.unique(test._main[test._people])
        pairs = recurrences(
            self._matcher, self._all[own], test._all[theirs], threads=self._threads, **_PERHAPS_SAME
        )
        everyone = members(self._people)
        for first in np.sort(np.unique(pairs[0], return_index=True)[1]):
            identity, other, score = own[pairs[0][first]], theirs[pairs[1][first]], pairs[2][first]
            faces = self._faces[identity]
            strays = np.setdiff1d(everyone[self._all.people[identity]], faces)
            yield Doubt("overlap", np.r_[faces, strays], float(score), test._faces[other])

    def _main_identities(self) -> np.ndarray:
        """The largest under each name. Of equals, the one that is least like anybody else."""
        rival = np.full(len(self._faces), -np.inf)
        for side in self._matches[:2]:
            np.maximum.at(rival, side, self._matches[2])
        order = np.lexsort((rival, -self._all.sizes))
        people, firsts = np.unique(self._all.people[order], return_index=True)
        main = np.full(people.max() + 1, -1)
        main[people] = order[firsts]
        return main

    def _is_main(self, identities: np.ndarray) -> np.ndarray:
        return self._main[self._all.people[identities]] == identities

    def _wrong_labels(self) -> list[Doubt]:
        """Faces that stray from their person's or are clearly nearer to another's, surest first."""
        stage, own = self._matcher.stage, self._main[self._people]
        is_in, sizes = own == self._of, self._all.sizes[own]
        totals = np.concatenate(
            [
                np.einsum("ij,ij->i", self._left[x], self._all.right[own[x]] * sizes[x, None])
                - is_in[x] * np.einsum("ij,ij->i", self._left[x], self._right[x])
                for x in np.array_split(np.arange(len(own)), len(own) // 4096 + 1)
            ]
        )
        scores = stage.from_products(totals / np.maximum(sizes - is_in, 1))
        is_alone = is_in & (sizes == 1)
        scores[is_alone] = np.nan

        mains = np.unique(own)
        threshold = self._matcher.threshold(_SAME["false_matches"], len(mains))
        weak = np.flatnonzero(is_alone | (scores < stage.thresholds.threshold))
        likeness, found = self._likeness(weak, mains), []
        for face in weak.tolist():
            like, like_score = likeness.get(face, (None, stage.thresholds.threshold))
            if is_in[face] and (like is None or len(like) == 1 or like_score < threshold):
                continue
            rightly = self._faces[own[face]]
            score = like_score if is_alone[face] else float(scores[face])
            doubt = Doubt("wrong-label", np.array([face]), score, like, rightly[rightly != face])
            found.append((score - like_score, doubt))
        return [doubt for _, doubt in sorted(found, key=itemgetter(0))]

    def _likeness(
        self, faces: np.ndarray, mains: np.ndarray
    ) -> dict[int, tuple[np.ndarray, float]]:
        """For each of these faces that matches another person: that one's faces, and the score."""
        left, count = self._left[faces], len(faces)
        usual = np.full(count, np.median(self._all.within))
        singles = Identities(left, left, self._people[faces], np.ones(count, int), usual)
        pairs = recurrences(
            self._matcher, singles, self._all[mains], threads=self._threads, **_SAME
        )
        likeness: dict[int, tuple[np.ndarray, float]] = {}
        for face, other, score in zip(faces[pairs[0]], mains[pairs[1]], pairs[2], strict=True):
            if self._all.people[other] != self._people[face]:
                likeness.setdefault(int(face), (self._faces[other], float(score)))
        return likeness

    def _duplicate_people(self) -> Iterator[Doubt]:
        """The name with fewer faces is the doubtful one."""
        sizes, seen = self._all.sizes, set()
        for first, second, score in zip(*self._matches, strict=True):
            smaller, larger = sorted((first, second), key=lambda x: (sizes[x], -x))
            is_one_photo_of_many = sizes[smaller] == 1 < sizes[larger]  # called a wrong label
            if self._is_main(np.array([first, second])).all() and not is_one_photo_of_many:
                if smaller not in seen:
                    faces = self._faces[smaller], self._faces[larger]
                    yield Doubt("duplicate-person", faces[0], float(score), faces[1])
                seen.add(smaller)

    def _duplicate_photos(self, are_copies: Copies, is_out: np.ndarray) -> Iterator[Doubt]:
        """Of all the copies of a photo, the first is kept that is not left out anyway."""
        stage = self._matcher.stage
        least = stage.to_product(float(self._matcher.tail.genuine[_COPY_PERCENTILE]))
        later, earlier, products = nearest(
            self._left,
            self._right,
            _COPY_CANDIDATES,
            threads=self._threads,
            above=least,
            earlier=True,
        ).pairs()
        is_copy, count = are_copies(later, earlier), len(is_out)
        ends, best = (later[is_copy], earlier[is_copy]), np.full(count, -np.inf)
        for end in ends:
            np.maximum.at(best, end, products[is_copy])
        photo = connected_components(coo_array((is_copy[is_copy], ends), (count, count)))[1]
        order = np.argsort(is_out, kind="stable")
        kept = order[np.unique(photo[order], return_index=True)[1]][photo]
        copies = np.flatnonzero(kept != np.arange(count))
        for copy in copies[np.argsort(-best[copies], kind="stable")]:
            score = float(stage.from_products(best[copy]))
            yield Doubt("duplicate-photo", np.array([copy]), score, np.array([kept[copy]]))
