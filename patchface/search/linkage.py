"""Average-linkage clustering, for more faces than a matrix of their scores could hold.

Scores are inner products, so the mean score between two groups is the product of their means. Two
groups can only reach the threshold if two of their faces do, so only such neighbours are tried.
"""

import numpy as np

from patchface.search.neighbours import Neighbours, nearest

_NEIGHBOURS, _MOST_NEIGHBOURS = 16, 64


def average_linkage(
    left: np.ndarray, right: np.ndarray, threshold: float, threads: int
) -> np.ndarray:
    """(N,): each face's group, by the number of one of its faces. The factors are overwritten.

    The two groups with the highest mean product are merged, for as long as that is above
    `threshold`.
    """
    groups, faces = _Groups(left, right, threshold), np.arange(len(left))
    found = nearest(left, right, _NEIGHBOURS, threads=threads, above=threshold, earlier=True)
    asked = alive = faces
    while groups.merge_neighbours(asked, alive, found):
        alive = np.flatnonzero(groups.of == faces)
        asked = alive[groups.is_cut[alive]]
        if not len(asked):
            break
        found = nearest(left[asked], right[alive], _NEIGHBOURS, threads=threads, above=threshold)
    return groups.of


class _Groups:
    """A group has the number of one of its faces, whose factors become the group's means."""

    def __init__(self, left: np.ndarray, right: np.ndarray, threshold: float) -> None:
        self._left, self._right, self._threshold = left, right, threshold
        self.of = np.arange(len(left))
        self.is_cut = np.zeros(len(left), bool)
        """The group may have more neighbours than it knows, so it must search again."""
        self._members: dict[int, list[int]] = {}
        self._near: dict[int, np.ndarray] = {}

    def merge_neighbours(self, asked: np.ndarray, rows: np.ndarray, found: Neighbours) -> bool:
        """Follow each chain of nearest neighbours to two that are each other's, and merge those.

        Return whether any were merged.
        """
        self._learn(asked, rows, found)
        has_merged = False
        for start in list(self._near):
            chain: list[int] = []
            while chain or int(self.of[start]) in self._near:
                chain = chain or [int(self.of[start])]
                if (best := self._nearest(chain[-1])) is None:
                    chain.pop()
                elif best in chain or best not in self._near:  # or it knows of no neighbour
                    self._merge(chain[-1], best)
                    del chain[chain.index(best) if best in chain else -1 :]
                    has_merged = True
                else:
                    chain.append(best)
        return has_merged

    def _learn(self, asked: np.ndarray, rows: np.ndarray, found: Neighbours) -> None:
        self.is_cut[asked] = found.rows[:, -1] >= 0
        queries, places, _ = found.pairs()
        ends = asked[queries].astype(np.int32), rows[places].astype(np.int32)
        first, second = np.concatenate(ends), np.concatenate(ends[::-1])
        order = np.argsort(first)
        groups, starts = np.unique(first[order], return_index=True)
        self._near = dict(zip(groups.tolist(), np.split(second[order], starts)[1:], strict=True))

    def _nearest(self, group: int) -> int | None:
        """It forgets the neighbours that are now too far, and all but the nearest of a crowd."""
        if (known := self._near.pop(group, None)) is None:
            return None
        near = np.fromiter(set(self.of[known].tolist()) - {group}, np.int32)
        products = self._right[near] @ self._left[group]
        order = np.argsort(-products)[: np.count_nonzero(products > self._threshold)]
        if not len(order):
            return None
        self.is_cut[group] |= len(order) > _MOST_NEIGHBOURS
        self._near[group] = near[order[:_MOST_NEIGHBOURS]]
        return int(near[order[0]])

    def _merge(self, first: int, second: int) -> None:
        members = {group: self._members.pop(group, [group]) for group in (first, second)}
        small, large = sorted(members, key=lambda group: len(members[group]))
        share = len(members[small]) / (len(members[small]) + len(members[large]))
        for means in (self._left,) if self._left is self._right else (self._left, self._right):
            means[large] += share * (means[small] - means[large])
        self.of[members[small]] = large
        members[large] += members[small]
        self._members[large] = members[large]
        self.is_cut[large] |= self.is_cut[small]
        known = [self._near.pop(group) for group in members if group in self._near]
        self._near[large] = np.concatenate(known)
