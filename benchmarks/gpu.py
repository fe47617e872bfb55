"""Training and embedding on a GPU, from PNG files, beside their peers."""

from collections.abc import Iterator
from contextlib import closing
from functools import cache
from math import inf
from pathlib import Path
from statistics import harmonic_mean

import torch

import patchface
from benchmarks.bench import Bench, seconds
from benchmarks.feed import BATCH, DRAWN_FACES, HOST_PLACES, NETS
from benchmarks.gpu_peers import ceiling, ordinary_loop, steps_a_second
from benchmarks.pages import Table
from benchmarks.training import measure, set_for, timed_solver
from patchface.engines.job import Job
from patchface.engines.torch.hardware import DTYPES, find_device, release_memory, settle_precision
from patchface.engines.torch.process_group import ProcessGroup
from patchface.engines.torch.solver import TorchSolver
from patchface.engines.torch.step_log import StepLog
from patchface.engines.torch.stores import Room
from patchface.engines.torch.switches import computing_on
from patchface.engines.torch.training import STEPS_AHEAD, decoder_count
from patchface.faces.datasets.aligned_set import read_set
from patchface.faces.reader import stored_photos
from patchface.files.parallel import thread_count
from patchface.gen.architectures import ARCHITECTURES
from patchface.inference.embedding import Embedder
from patchface.inference.network import Network
from patchface.inference.runtime import Runtime
from patchface.nets.solver import read_solver

_PAPER_STEPS, _STEPS, _DISPLAY = 140_000, 500, 20
_PLACES = {"On the card": Room(card=inf), **HOST_PLACES}


def tables(bench: Bench) -> list[Table]:
    device = find_device(0)
    precision, card = settle_precision("auto", device), torch.cuda.get_device_name(device)
    names = bench.chosen or NETS
    columns = []
    for name in names:  # each takes minutes
        columns.append(dict(_training(bench, name, device, precision)))
        print(
            name,
            *(f"  {title}: {cell}" for title, cell in columns[-1].items()),
            sep="\n",
            flush=True,
        )
    training = [[title, *(column[title] for column in columns)] for title in columns[0]]
    networks = {name: bench.network(name) for name in names}
    networks["sface"] = patchface.load("sface").networks[0]
    runtimes = {"The CPU's cores": Runtime(precision="fp32")}
    for offered in dict.fromkeys(["fp32", precision]):
        runtimes[f"The card, in {offered}"] = Runtime("torch", offered, gpu=0)
    embedding = [
        [title, *(f"{_faces_a_second(bench, x, runtime):,.0f}" for x in networks.values())]
        for title, runtime in runtimes.items()
    ]
    return [
        [[f"Images a second, {card}, {precision}", *names], *training],
        [["Faces embedded a second, with their mirror images", *networks], *embedding],
    ]


def _training(
    bench: Bench, name: str, device: torch.device, precision: str
) -> Iterator[tuple[str, str]]:
    faces, dtype = _faces(bench, ARCHITECTURES[name].template), DTYPES[precision]
    solver = timed_solver(name, faces, bench.scratch / name, BATCH, _STEPS, _DISPLAY)
    options = ("--engine=torch", "--gpu=0", f"--precision={precision}")
    compiled, plain = (measure(solver, *options, f"--{x}") for x in ("compile", "no-compile"))
    # The second half of the run is long past the first epoch.
    ours, uncompiled = (
        BATCH * harmonic_mean(x.paces[len(x.paces) // 2 :]) for x in (compiled, plain)
    )
    with computing_on(device, thread_count()):
        ordinary = ordinary_loop(read_solver(solver), device, dtype)
        most = ceiling(read_solver(solver), device, dtype)
        places = dict(_from_each_place(solver, device, dtype))
    release_memory(device)
    yield "An ordinary loop", f"{ordinary:,.0f}"
    yield "`patchface train`", f"{ours:,.0f} ({ours / ordinary:.1f}×)"
    yield "The same, not compiled", f"{uncompiled:,.0f} ({uncompiled / ordinary:.1f}×)"
    yield "The ceiling, and the share reached", f"{most:,.0f}, {ours / most:.0%}"
    yield from ((title, f"{rate:,.0f}") for title, rate in places.items())
    yield "Seconds to compile", f"{compiled.first_step - plain.first_step:.0f}"
    yield f"Hours for {_PAPER_STEPS:,} steps", f"{_PAPER_STEPS * BATCH / ours / 3600:.2f}"


def _from_each_place(
    path: Path, device: torch.device, dtype: torch.dtype
) -> Iterator[tuple[str, float]]:
    """A small set stands in for a large one, by being given room in one place only."""
    job, decoders = Job(read_solver(path)), decoder_count(device, thread_count())
    job.solver.settings.max_iter = _PAPER_STEPS
    solver = TorchSolver(job, ProcessGroup(0, 1), device, dtype, decoders)
    solver.compile()
    steps = StepLog(solver, lambda _: None)
    for title, room in _PLACES.items():
        solver.train.feeds[0].keep_in(room)
        with closing(solver.batches()) as batches:

            def step(batches: Iterator[list[torch.Tensor]] = batches) -> None:
                steps.add(solver.iteration, *solver.step(batches, wants_to_stop=False))
                steps.catch_up(STEPS_AHEAD)

            yield title, BATCH * steps_a_second(step)


def _faces_a_second(bench: Bench, network: Network, runtime: Runtime) -> float:
    faces = read_set(_faces(bench, network.preprocessing.template.name))
    photos = stored_photos(faces, faces.faces())
    with closing(Embedder(runtime, len(photos))) as embedder:
        some = photos if runtime.gpu is not None else photos[: 32 * runtime.cores]
        times = [
            seconds(lambda: list(embedder.rows([network], some, mirror=True))) for _ in range(2)
        ]
    return len(some) / times[-1]


@cache
def _faces(bench: Bench, template: str) -> Path:
    if bench.data is None:
        return set_for(template, bench.scratch, DRAWN_FACES)
    out = bench.scratch / template
    return patchface.prepare(bench.data, out, template=template, hold_out=0).root
