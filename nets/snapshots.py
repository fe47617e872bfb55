"""Snapshots of a training run: a .solverstate and the .caffemodel that it names."""

import glob
import logging
import os
import re
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from patchface.files.errors import InputError
from patchface.files.writing import write_pieces
from patchface.nets.graph import Graph
from patchface.nets.schema import SolverState
from patchface.nets.weights import (
    Weights,
    all_finite,
    blob_field,
    read_binary,
    read_weights,
    to_array,
    write_weights,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Snapshot:
    iteration: int
    rate_step: int
    """How many times the rate has dropped."""
    weights: Weights
    history: list[np.ndarray]
    """The solver's memory of each learnable blob, in the net's order."""


def state_path(prefix: str, iteration: int) -> Path:
    return Path(f"{prefix}_iter_{iteration}.solverstate")


def weights_path(state: Path) -> Path:
    return state.with_suffix(".caffemodel")


def read_snapshot(path: Path) -> Snapshot:
    state = read_binary(path, SolverState, ".solverstate")
    # Caffe writes this field last, so a file cut between two blobs lacks it.
    if not state.HasField("current_step"):
        raise InputError(f"{path} is not a whole .solverstate.")
    # The weights beside the state come first, so that a run's folder can be copied or moved.
    named = Path(os.fsdecode(state.learned_net).replace("\0", ""))
    weights = read_weights(beside if (beside := path.parent / named.name).is_file() else named)
    history = [to_array(blob, path) for blob in state.history]
    return Snapshot(state.iter, state.current_step, weights, history)


def write_snapshot(prefix: str, graph: Graph, snapshot: Snapshot) -> Path:
    """Write the weights, then the state, so that a state never names a missing file."""
    path = state_path(prefix, snapshot.iteration)
    write_weights(weights_path(path), graph, snapshot.weights)
    head = SolverState(iter=snapshot.iteration, learned_net=str(weights_path(path)))
    history = (blob_field(SolverState.HISTORY_FIELD_NUMBER, array) for array in snapshot.history)
    tail = SolverState(current_step=snapshot.rate_step)
    pieces = chain(
        [head.SerializeToString()], chain.from_iterable(history), [tail.SerializeToString()]
    )
    write_pieces(path, pieces)
    return path


def saved_iterations(prefix: str) -> list[int]:
    found = glob.glob(f"{glob.escape(prefix)}_iter_*.solverstate")  # noqa: PTH207
    matches = (re.fullmatch(r"_iter_(\d+)\.solverstate", name[len(prefix) :]) for name in found)
    return sorted(int(match[1]) for match in matches if match)


def last_good_iteration(prefix: str, limit: float = np.inf) -> int | None:
    """The latest snapshot that is whole and finite. Caffe's own writes are not atomic."""
    for iteration in (n for n in reversed(saved_iterations(prefix)) if n <= limit):
        path = state_path(prefix, iteration)
        try:
            snapshot = read_snapshot(path)
        except (InputError, FileNotFoundError) as error:
            log.warning("Passing over a snapshot: %s", error)
            continue
        if all(map(all_finite, (snapshot.history, *snapshot.weights.values()))):
            return iteration
        log.warning("Passing over %s, whose weights are not finite.", path)
    return None
