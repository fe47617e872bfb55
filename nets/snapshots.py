"""Snapshots of a training run: a .solverstate and the .caffemodel that it names."""

import glob
import logging
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from patchface.files.errors import InputError
from patchface.files.writing import write_pieces
from patchface.nets.graph import Graph
from patchface.nets.schema import Message, SolverState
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


def iteration_of(state: Path) -> int:
    return int(state.stem.rpartition("_")[2])


def weights_named_in(state: Path) -> Path:
    return _named_weights(read_binary(state, SolverState, ".solverstate"))


def _named_weights(state: Message) -> Path:
    return Path(os.fsdecode(state.learned_net).replace("\0", ""))


def weights_of(state: Path, named: Path) -> Path:
    """The weights beside a state come before those that it names, so that a run can be copied."""
    return next((x for x in (state.parent / named.name, weights_path(state)) if x.is_file()), named)


def read_snapshot(path: Path) -> Snapshot:
    state = read_binary(path, SolverState, ".solverstate")
    # Caffe writes this field last, so a file cut between two blobs lacks it.
    if not state.HasField("current_step"):
        raise InputError(f"{path} is not a whole .solverstate.")
    weights = read_weights(weights_of(path, _named_weights(state)))
    history = [to_array(blob, path) for blob in state.history]
    return Snapshot(state.iter, state.current_step, weights, history)


def copy_state(state: Path, copy: Path, weights: Path) -> None:
    """The copy names these weights. Of a field that is given twice, protobuf takes the last."""
    write_pieces(
        copy, [state.read_bytes(), SolverState(learned_net=str(weights)).SerializeToString()]
    )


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


def saved_states(prefixes: Iterable[str]) -> dict[int, Path]:
    """Each iteration's .solverstate, in order."""
    found = {}
    for prefix in prefixes:
        for name in glob.glob(f"{glob.escape(prefix)}_iter_*.solverstate"):  # noqa: PTH207
            if match := re.fullmatch(r"_iter_(\d+)\.solverstate", name[len(prefix) :]):
                found[int(match[1])] = Path(name)
    return dict(sorted(found.items()))


def last_whole(states: Mapping[int, Path], limit: float = np.inf) -> int | None:
    """The latest snapshot that is whole and finite. Caffe's own writes are not atomic."""
    for iteration in (n for n in reversed(list(states)) if n <= limit):
        path = states[iteration]
        try:
            weights_path(path).stat()  # those that the state names may be another run's
            snapshot = read_snapshot(path)
        except (InputError, FileNotFoundError) as error:
            log.warning("Passing over a snapshot: %s", error)
            continue
        if all(map(all_finite, (snapshot.history, *snapshot.weights.values()))):
            return iteration
        log.warning("Passing over %s, whose weights are not finite.", path)
    return None
