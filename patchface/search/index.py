"""One state of a gallery in memory, with the threshold that its size and its people call for."""

import logging

import numpy as np

from patchface.eval.scoring.scorers import dot
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.parallel import in_order
from patchface.model.model import Model
from patchface.search.gallery_file import Block, Snapshot
from patchface.search.matching import Matcher, evenly, false_accept_rate, sides
from patchface.search.neighbours import nearest

log = logging.getLogger(__name__)

_SHORTLIST = 256, 2048
_SHORTLIST_SHARE = 0.01
_SAMPLED_FACES = 3000
_PAIRS = 8192


class Index:
    """It holds only the first stage's factors. Shortlisted faces are read from the file."""

    def __init__(self, snapshot: Snapshot, model: Model, strangers: float) -> None:
        self.revision, self._model, self._matcher = snapshot.revision, model, Matcher(model)
        first, count = model.scorers[0], len(snapshot)
        width = sides(first, np.zeros((0, first.width), np.float32))[1].shape[1]
        self._ids, self._rows = np.empty(count, np.int64), np.empty((count, width), np.float32)

        def keep(block: Block) -> None:
            self._ids[block.places] = block.ids
            self._rows[block.places] = sides(first, block.embeddings)[1]

        list(in_order(keep, snapshot.blocks(), 1))  # while the next are read

        people, sample = snapshot.faces(evenly(self._ids, _SAMPLED_FACES))
        shift = self._matcher.shift(sample, np.array(people)) if people else 0.0
        self.threshold = self._matcher.threshold(strangers, count, shift)
        self._check_support(strangers)

    def __len__(self) -> int:
        return len(self._ids)

    def best(self, snapshot: Snapshot, probes: np.ndarray) -> tuple[list[str | None], np.ndarray]:
        """For (N, D) embeddings: the name of each, or None; and its best score."""
        if not len(self):
            return [None] * len(probes), np.full(len(probes), np.nan)
        people, found = snapshot.faces(self._best_ids(snapshot, probes))
        scores = self._matcher.scores(probes, found)
        is_named = self._matcher.accepts(probes, found, scores, self.threshold)
        return [x if named else None for x, named in zip(people, is_named, strict=True)], scores

    def _best_ids(self, snapshot: Snapshot, probes: np.ndarray) -> np.ndarray:
        first, *later = self._model.scorers
        size = int(np.clip(_SHORTLIST_SHARE * len(self), *_SHORTLIST)) if later else 1
        queries, cores = sides(first, probes)[0], self._model.runtime.cores
        shortlists = nearest(queries, self._rows, min(size, len(self)), threads=cores).rows
        if not later:
            return self._ids[shortlists[:, 0]]
        return self._ids[self._reranked(snapshot, probes, shortlists)]

    def _reranked(
        self, snapshot: Snapshot, probes: np.ndarray, shortlists: np.ndarray
    ) -> np.ndarray:
        """The best of each list by the last stage. A face that is on several is read only once."""
        stage, flat = self._matcher.stage, shortlists.ravel()
        queries, products = sides(stage, probes)[0], np.empty(len(flat))
        for pairs in np.array_split(np.argsort(flat), len(flat) // _PAIRS + 1):
            wanted, places = np.unique(flat[pairs], return_inverse=True)
            rows = sides(stage, snapshot.faces(self._ids[wanted])[1])[1]
            owners = pairs // shortlists.shape[1]
            products[pairs] = dot(queries[owners], rows[places])
        best = products.reshape(shortlists.shape).argmax(axis=1)
        return shortlists[np.arange(len(probes)), best]

    def _check_support(self, strangers: float) -> None:
        tail, faces = self._matcher.tail, len(self)
        needed, measured = false_accept_rate(strangers, faces), float(tail.measured)
        request = (
            f"Naming at most {100 * strangers:g}% of strangers among {faces:,} faces takes a "
            f"false-accept rate of {needed:.1e}"
        )
        if self.threshold > tail.genuine[-1]:
            raise InputError(
                f"{request}, and no genuine pair in the calibration of {self._model.label} reached "
                f"the threshold for that. Use a better model, calibrate it on more people, or "
                f"raise {argument('strangers')}."
            )
        if needed < measured:
            log.warning(
                "%s. The calibration can only measure rates down to %.1e, so the threshold is "
                "extrapolated, and more strangers may be named.",
                *(request, measured),
            )
