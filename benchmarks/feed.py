"""The host's part of feeding a GPU, on its own: batches of bytes from each place."""

from collections import deque
from contextlib import closing
from itertools import islice
from math import inf

import torch

from benchmarks.bench import Bench, seconds
from benchmarks.pages import Table
from benchmarks.training import set_for, timed_solver
from patchface.engines.torch.fed_graph import FedGraph
from patchface.engines.torch.stores import Room
from patchface.files.parallel import thread_count
from patchface.gen.architectures import ARCHITECTURES
from patchface.nets.solver import read_solver

BATCH, DRAWN_FACES = 128, 3000
NETS = ("joint-res", "mfm-facenet")
HOST_PLACES = {
    "In memory": Room(memory=inf),
    "In a file": Room(disk=inf),
    "Decoded each time": Room(),
}
_WARM_UP, _TIMED = 60, 200


def tables(bench: Bench) -> list[Table]:
    rows = [["Images a second", *HOST_PLACES]]
    for name in bench.chosen or NETS:
        faces = set_for(ARCHITECTURES[name].template, bench.scratch, DRAWN_FACES)
        solver = read_solver(timed_solver(name, faces, bench.scratch / name, BATCH, 1, 1))
        fed = FedGraph(solver.train_layers, (0,), torch.device("cpu"), training=True)
        rows.append([name, *(f"{_rate(fed, room):,.0f}" for room in HOST_PLACES.values())])
    return [rows]


def _rate(fed: FedGraph, room: Room) -> float:
    """The warm-up outlasts the first epoch."""
    fed.feeds[0].keep_in(room)
    with closing(fed.batches(range(10**6), thread_count())) as batches:
        deque(islice(batches, _WARM_UP), maxlen=0)
        return BATCH * _TIMED / seconds(lambda: deque(islice(batches, _TIMED), maxlen=0))
