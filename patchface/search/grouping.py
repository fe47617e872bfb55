"""Who is with whom, from embeddings alone."""

import numpy as np

from patchface.search.linkage import average_linkage
from patchface.search.matching import Matcher, sides
from patchface.search.neighbours import nearest

_FALSE_MATCHES = 0.2
"""The share of faces that may have some stranger's above the default threshold. Far fewer join a
stranger's group, since a face is usually nearer to its own, and must match all of the other."""
_FALSE_PAIRS = 0.1
"""Of the groups of two, which rest on one score alone."""


def default_threshold(matcher: Matcher, faces: int) -> float:
    return matcher.threshold(_FALSE_MATCHES, faces)


def group_faces(
    matcher: Matcher, features: np.ndarray, threshold: float, threads: int
) -> np.ndarray:
    """(N,): the group of each of (N, D) embeddings, from 1 for the largest.

    Strangers who are poor in the same way are alike, so such faces form no groups of their own.
    """
    stage, groups = matcher.stage, np.arange(len(features))
    sound = np.flatnonzero(~matcher.are_poor(features))
    left, right = sides(stage, features, sound)
    found = average_linkage(left, right, stage.to_product(threshold), threads)
    groups[sound] = sound[found]
    parted = _chance_pairs(matcher, features, groups, threshold)
    groups[parted] = parted
    sizes = np.bincount(groups, minlength=len(groups))

    lone, leaders = np.flatnonzero(sizes[groups] == 1), np.unique(found)
    queries = sides(stage, features, lone)[0]
    # Two sound faces that are both alone have been tried already.
    for is_sound, least in ((True, 2), (False, 1)):
        asked, offered = np.isin(lone, sound) == is_sound, leaders[sizes[sound[leaders]] >= least]
        floor = stage.to_product(min(threshold, stage.thresholds.threshold))
        near = nearest(queries[asked], right[offered], 1, threads=threads, above=floor).pairs()
        faces, chosen = lone[asked][near[0]], sound[offered[near[1]]]
        scores = stage.from_products(near[2])
        needed = threshold - _allowance(matcher, len(features), sizes[chosen])
        joins = matcher.accepts(features[faces], features[chosen], scores, needed)
        groups[faces[joins]] = groups[chosen[joins]]
    return _by_size(groups)


def _chance_pairs(
    matcher: Matcher, features: np.ndarray, groups: np.ndarray, threshold: float
) -> np.ndarray:
    """The second face of each group of two that does not stand out from chance.

    Where most people appear once, most such groups would be strangers. Benjamini and Hochberg's
    rule holds that to a share.
    """
    faces, sizes = np.arange(len(groups)), np.bincount(groups)[groups]
    seconds, free = np.flatnonzero((sizes == 2) & (groups != faces)), int((sizes <= 2).sum())
    scores = matcher.scores(features[seconds], features[groups[seconds]])
    order = np.argsort(-scores)
    lowered = threshold - default_threshold(matcher, len(groups))
    for kept in range(len(order), 0, -1):
        needed = matcher.threshold(_FALSE_PAIRS * 2 * kept / free, free) + lowered
        if scores[order[kept - 1]] >= needed:
            return seconds[order[kept:]]
    return seconds


def _allowance(matcher: Matcher, faces: int, sizes: np.ndarray) -> np.ndarray:
    """A lone face is as much likelier to belong to a group as that group is large."""
    distinct, of = np.unique(sizes, return_inverse=True)
    lowered = np.array([default_threshold(matcher, faces // size) for size in distinct.tolist()])
    return default_threshold(matcher, faces) - lowered[of]


def _by_size(groups: np.ndarray) -> np.ndarray:
    _, firsts, of, sizes = np.unique(groups, True, True, True)
    return np.argsort(np.lexsort((firsts, -sizes)))[of] + 1
