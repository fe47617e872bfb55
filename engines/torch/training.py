"""The training loop: Caffe's order of testing, stepping, logging and snapshotting."""

import logging
import time
from collections import deque
from contextlib import closing
from statistics import fmean

import torch

from patchface.engines.curves import check_loss, has_diverged
from patchface.engines.events import Loss, Message, Output, Report, Saving, Started, Testing
from patchface.engines.job import Job
from patchface.engines.stopping import stop_requests
from patchface.engines.torch.fed_graph import FedGraph
from patchface.engines.torch.hardware import (
    DTYPES,
    computing_on,
    find_device,
    has_bf16,
    keep_freed_memory,
    settle_precision,
)
from patchface.engines.torch.process_group import ProcessGroup, joined, local_rank, local_size
from patchface.engines.torch.solver import TorchSolver
from patchface.files.errors import InputError
from patchface.files.naming import argument, command
from patchface.files.parallel import thread_count
from patchface.nets.schema import choice

log = logging.getLogger(__name__)

_MAX_DECODERS = 12


def train(job: Job, report: Report) -> None:
    """Train, and report what Caffe would log."""
    device = find_device(_gpu(job))
    precision = settle_precision(job.precision, device)
    threads = max(thread_count(job.threads) // local_size(), 1)
    # A CPU is busy with the net, and one thread keeps up with it. A GPU leaves the cores free.
    decoders = min(threads, _MAX_DECODERS) if device.type == "cuda" else 1

    if device.type == "cpu":
        keep_freed_memory()

    try:
        with computing_on(device, threads), joined(device) as group:
            if group.rank == 0:
                _announce(group, device, precision, report)
            _loop(TorchSolver(job, group, device, DTYPES[precision], decoders), group, report)
    except RuntimeError as error:
        if not (isinstance(error, torch.OutOfMemoryError) or "allocate memory" in str(error)):
            raise
        raise InputError(
            "Memory ran out. Lower batch_size and raise iter_size to match, which "
            f"{command('generate')} does if it is given {argument('memory')}."
        ) from None


def _gpu(job: Job) -> int | None:
    settings = job.solver.settings
    if job.gpus:
        if len(job.gpus) < local_size():
            raise InputError(
                f"{argument('gpus')} names fewer cards than the {local_size()} processes here."
            )
        return job.gpus[local_rank()]
    if settings.HasField("solver_mode") and choice(settings, "solver_mode") == "GPU":
        if torch.cuda.is_available():
            return settings.device_id + local_rank()
        log.warning("The solver asks for a GPU, and PyTorch sees none. Training on the CPU.")
    return None


def _announce(group: ProcessGroup, device: torch.device, precision: str, report: Report) -> None:
    where = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
    text = f"PyTorch {torch.__version__} on {where}, in {precision}"
    text += f", with {group.size} processes sharing each step." if group.size > 1 else "."
    report(Message(text))
    if device.type == "cpu" and torch.cuda.is_available():
        text += f" There is a GPU, which {argument('gpus')} or GPU=0 would use."
    elif precision == "fp32" and has_bf16(device):
        text += f" {argument('precision', 'bf16')} is faster here."
    log.info("%s", text)


def _loop(solver: TorchSolver, group: ProcessGroup, report: Report) -> None:
    settings = solver.settings
    recent: deque[float] = deque(maxlen=settings.average_loss)
    first = saved = shown = solver.iteration
    shown_at, stopped = time.perf_counter(), False

    def is_due(interval: int) -> bool:
        return interval > 0 and solver.iteration % interval == 0

    def snapshot() -> int:
        if state := solver.snapshot():
            report(Saving(state))
        return solver.iteration

    def notify() -> None:
        log.info("Stopping with a snapshot after this step. Ctrl-C again stops now.")

    report(Started())
    with stop_requests(notify) as stopping, closing(solver.batches()) as batches:
        while solver.iteration < settings.max_iter and not stopped:
            iteration = solver.iteration
            if is_due(settings.test_interval) and (iteration or settings.test_initialization):
                _test(solver, report)
            displays = is_due(settings.display) or iteration == settings.max_iter - 1
            results = solver.accumulate(batches)
            # The wish to stop travels with the losses, so that all processes stop at one step.
            wish = results.new_full((1,), stopping.is_set())
            stop, loss, *outputs = group.average(torch.cat([wish, results])).tolist()
            stopped = stop > 0
            if has_diverged(loss):
                report(Loss(iteration, loss))
            check_loss(loss, iteration)
            recent.append(loss)
            rate = solver.update()
            if displays:
                seconds, steps = time.perf_counter() - shown_at, iteration - shown
                pace = f"{steps / seconds:.6g} iter/s, {seconds:.6g}s/{settings.display} iters"
                report(Loss(iteration, fmean(recent), pace))
                _report_outputs("Train", solver.train, outputs, report)
                report(Message(f"Iteration {iteration}, lr = {rate:.6g}"))
                shown, shown_at = iteration, time.perf_counter()
            if is_due(settings.snapshot):
                saved = snapshot()
        if solver.iteration > saved and (stopped or settings.snapshot_after_train):
            snapshot()
    if stopped and solver.iteration < settings.max_iter:
        report(Message("Optimization stopped early."))
        raise KeyboardInterrupt
    if solver.iteration > first and is_due(settings.test_interval):
        _test(solver, report)
    report(Message("Optimization Done."))


def _test(solver: TorchSolver, report: Report) -> None:
    for index, (loss, *outputs) in enumerate(solver.test()):
        report(Testing(solver.iteration, index))
        if solver.settings.test_compute_loss:
            report(Message(f"Test loss: {loss:.6g}"))
        _report_outputs("Test", solver.tests[index], outputs, report)


def _report_outputs(phase: str, fed: FedGraph, values: list[float], report: Report) -> None:
    for index, (blob, value) in enumerate(zip(fed.reported, values, strict=True)):
        node = fed.graph.producer[blob]
        report(Output(phase, index, blob.name, value, node.loss_weights[node.outputs.index(blob)]))
