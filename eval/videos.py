"""Pairs of videos, each scored by the mean over pairs of its sampled frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from patchface.eval.pairs import Comparer, Pairs
from patchface.files.cache import digest

_FRAMES_TO_FIT_ON = 5


@dataclass(frozen=True)
class VideoPairs(Pairs):
    """`first` and `second` are one frame of each video, which stands for it where a pair must be
    two faces: in fitting a metric, and in a picture."""

    sides: Sequence[tuple[np.ndarray, np.ndarray]]
    """The sampled frames of each pair's two videos."""
    crossed: bool
    """Each frame meets every frame of the other side, and not only the one in its own place."""
    stills: dict[int, np.ndarray]
    """A few frames of each video, under the one that stands for it."""

    def faces(self, chosen: np.ndarray) -> np.ndarray:
        return np.unique([x for video in super().faces(chosen) for x in self.stills[video]])

    def scores(self, scorer: Comparer, points: np.ndarray) -> np.ndarray:
        compare = scorer.compare_all if self.crossed else scorer.compare
        return np.array([compare(points[a], points[b]).mean(dtype=float) for a, b in self.sides])


def sample_frames(
    videos: Sequence[str],
    lengths: Sequence[int],
    pairs: Pairs,
    count: int,
    seed: int,
    *,
    crossed: bool,
) -> tuple[list[tuple[int, int]], VideoPairs]:
    """The (video, frame) of each sampled frame, once, and the pairs as indices into that list.

    If `crossed`, each video gives `count` frames, or all that it has. Otherwise each pair of videos
    gives `count` different pairs of frames. A sample follows from the seed and the videos' names.
    """

    def draw(among: int, *whose: int) -> np.ndarray:
        name = digest([videos[video] for video in whose])
        random = np.random.default_rng([seed, int(name, 16)])
        return random.choice(among, min(count, among), replace=False)

    index: dict[tuple[int, int], int] = {}
    stills: dict[int, np.ndarray] = {}

    def indexed(video: int, frames: np.ndarray) -> np.ndarray:
        found = np.array([index.setdefault((video, x), len(index)) for x in frames.tolist()])
        stills.setdefault(video, found[:_FRAMES_TO_FIT_ON])
        return found

    sides = []
    for a, b in zip(pairs.first.tolist(), pairs.second.tolist(), strict=True):
        if crossed:
            left, right = draw(lengths[a], a), draw(lengths[b], b)
        else:
            left, right = np.divmod(draw(lengths[a] * lengths[b], a, b), lengths[b])
        sides.append((indexed(a, left), indexed(b, right)))
    first, second = (np.array([stills[x][0] for x in side]) for side in (pairs.first, pairs.second))
    by_frame = {int(frames[0]): frames for frames in stills.values()}
    return list(index), VideoPairs(first, second, pairs.same, pairs.fold, sides, crossed, by_frame)
