"""How impostors' scores thin out, far beyond the threshold for one pair.

A search compares a stranger with every face of a gallery, so it needs false-accept rates as many
times lower. The highest "impostor" scores there are nearly all wrong labels.
"""

import math
from dataclasses import dataclass

import numpy as np

from patchface.eval.metrics import threshold_at

_LEAST_FALSE_ACCEPTS = 10
_SOUND_RATES = 1e-3, 0.03
"""Between these, wrong labels are too few to matter, and the tail has begun."""
_RAREST = 1e-6
"""No pair is taken for a wrong label if true impostors would score as high more often than this."""
_SLOPE_DECADES = 3
_SHIFT_PAIRS, _COARSEST_SHIFT = 30, 0.1


@dataclass(frozen=True)
class Tail:
    rates: np.ndarray
    """Falling false-accept rates."""
    thresholds: np.ndarray
    """One for each rate."""
    measured: np.ndarray
    """The lowest rate that the calibration's pairs can show."""
    genuine: np.ndarray
    """(101,): the percentiles of genuine scores."""

    def threshold(self, rate: float) -> float:
        """Past the last rate, each factor of ten adds what it did in the last three."""
        decades, wanted = -np.log10(self.rates), -math.log10(rate)
        if wanted <= decades[-1]:
            return float(np.interp(wanted, decades, self.thresholds))
        start = max(decades[-1] - _SLOPE_DECADES, decades[0])
        rise = self.thresholds[-1] - np.interp(start, decades, self.thresholds)
        return float(self.thresholds[-1] + rise * (wanted - decades[-1]) / (decades[-1] - start))

    def shift(self, impostor: np.ndarray) -> float:
        """How much higher these impostors score than the calibration's did, or 0.

        People of one age, family or origin are more alike to a net. This is measured at a rate
        that a few wrong labels cannot move.
        """
        rate = max(_SOUND_RATES[0], _SHIFT_PAIRS / max(len(impostor), 1))
        if rate > _COARSEST_SHIFT:
            return 0.0
        return max(threshold_at(impostor, rate) - self.threshold(rate), 0.0)


def fit_tail(scores: np.ndarray, first: np.ndarray, second: np.ndarray) -> Tail:
    """From all pairs of some faces: their scores, and the numbers of the two people in each.

    Two people are taken for one, and all their pairs left out, if one of those scores above both
    the median genuine pair and what the tail's own slope leads one to expect.
    """
    same = first == second
    genuine, impostor = np.percentile(scores[same], np.arange(101)), scores[~same]

    sound = float(np.clip(same.sum() / len(impostor), *_SOUND_RATES))
    anchor = threshold_at(impostor, sound)
    slope = max(anchor - threshold_at(impostor, 10 * sound), 1e-12)
    rarest = max(_RAREST, 0.1 / len(impostor))
    cut = max(float(np.median(genuine)), anchor + slope * math.log10(sound / rarest))
    are_one, is_high = np.eye(max(first.max(), second.max()) + 1, dtype=bool), scores > cut
    are_one[first[is_high], second[is_high]] = True
    kept = scores[~(are_one | are_one.T)[first, second]]

    true_impostors_cut = sound * 10 ** ((anchor - cut) / slope)
    measured = _LEAST_FALSE_ACCEPTS * max(1 / len(kept), true_impostors_cut)
    rates = np.geomspace(0.5, min(measured, 0.05), 24)
    thresholds = np.quantile(kept, 1 - rates, method="higher", overwrite_input=True)
    return Tail(rates, thresholds, np.array(measured), genuine)
