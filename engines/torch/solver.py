"""Caffe's solver on PyTorch: its state, one step, its test phase, and its snapshots."""

from collections.abc import Generator, Iterator
from contextlib import closing, nullcontext
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from patchface.engines.job import Job
from patchface.engines.torch.blobs import Blobs
from patchface.engines.torch.fed_graph import FedGraph
from patchface.engines.torch.net import Net
from patchface.engines.torch.process_group import ProcessGroup
from patchface.engines.torch.updates import Updater, learning_rate
from patchface.files.errors import DivergedError, InputError
from patchface.nets.snapshots import Snapshot, read_snapshot, write_snapshot
from patchface.nets.weights import Weights, all_finite, match_weights, read_weights


class TorchSolver:
    def __init__(
        self, job: Job, group: ProcessGroup, device: torch.device, dtype: torch.dtype, decoders: int
    ) -> None:
        self.settings = settings = job.solver.settings
        self._prefix, self._group, self._device = job.solver.prefix, group, device
        self._dtype, self._decoders = dtype, decoders
        # A snapshot holds no random state, so a solver without a seed is given a fixed one.
        self._seed = max(settings.random_seed, 0)
        self.passes, _ = group.share(settings.iter_size)
        self.train = FedGraph(
            job.solver.train_layers,
            (self._seed, 0),
            lambda batch: group.cut(batch, settings.iter_size),
            training=True,
        )
        self.tests = [
            FedGraph(layers, (self._seed, 1 + index), training=False)
            for index, layers in enumerate(job.solver.test_layers if group.rank == 0 else ())
        ]
        self.blobs = Blobs(device)
        self._load(job)
        self.blobs.require_gradients(self.train.graph)
        self._net = Net(self.train.graph, self.blobs, self.train.reported, dtype, training=True)
        if not self._net.learned:
            raise InputError("The net has nothing to learn: no loss reaches a blob with a rate.")
        self._shared = None
        if group.size > 1:
            self._shared = DistributedDataParallel(self._net, gradient_as_bucket_view=True)
        module = self._net if self._shared is None else self._shared
        self._forward = torch.compile(module, dynamic=False) if job.compile else module
        self._test_nets = []
        for test in self.tests:
            self.blobs.add(test.graph, {}, self._seed)
            self._test_nets.append(
                Net(test.graph, self.blobs, test.reported, dtype, training=False)
            )

    def _load(self, job: Job) -> None:
        """Fill the blobs and the history on the first process, and copy them to the rest."""
        graph, leads = self.train.graph, self._group.rank == 0
        snapshot = read_snapshot(job.snapshot) if job.snapshot and leads else None
        weights: Weights = {}
        if snapshot and job.snapshot:
            match = match_weights(graph, snapshot.weights, job.snapshot)
            if match.missing:
                raise InputError(f"{job.snapshot} has no weights for: {', '.join(match.missing)}.")
            weights = match.loaded
        elif leads:
            for path in job.weights or map(Path, self.settings.weights):
                weights |= match_weights(graph, read_weights(path), path).loaded
        self.blobs.add(graph, weights, self._seed)
        self._updater = Updater(self.settings, self.blobs.learnable)
        if snapshot:
            self._updater.restore(snapshot.history)
        counts = (snapshot.iteration, snapshot.rate_step) if snapshot else (0, 0)
        position = torch.tensor(counts, device=self._device)
        values = (blob.value for blob in self.blobs.learnable)
        self._group.follow_leader([position, *values, *self._updater.history])
        self.iteration: int = int(position[0])
        self._drops: int = int(position[1])

    def _batch_numbers(self, first: int, stop: int) -> range:
        """This process's batches in these iterations. All processes' interleave into one stream."""
        group = self._group
        each = self.passes * group.size
        return range(first * each + group.rank, stop * each, group.size)

    def batches(self) -> Generator[list[Tensor], None, None]:
        numbers = self._batch_numbers(self.iteration, self.settings.max_iter)
        return self.train.batches(numbers, self._device, self._dtype, self._decoders)

    def accumulate(self, batches: Iterator[list[Tensor]]) -> Tensor:
        """Add up one step's gradients. Return the mean loss, then the last pass's outputs."""
        numbers, losses = self._batch_numbers(self.iteration, self.iteration + 1), []
        for number in numbers:
            # Dropout's masks follow from the batch's number, like everything else that is random.
            seed = np.random.SeedSequence([self._seed, number]).generate_state(1)
            _generator(self._device).manual_seed(int(seed[0]))
            waits = self._shared is not None and number != numbers[-1]
            with self._shared.no_sync() if self._shared is not None and waits else nullcontext():
                loss, outputs = self._forward(*next(batches))
                loss.backward()
            losses.append(loss.detach())
        return torch.stack([torch.stack(losses).mean(), *(x.float().sum() for x in outputs)])

    def update(self) -> float:
        """Apply the gradients, and return the rate that was used."""
        rate, self._drops = learning_rate(self.settings, self.iteration, self._drops)
        self._updater.step(rate, self.iteration, self.passes)
        self.iteration += 1
        return rate

    @torch.no_grad()
    def test(self) -> list[list[float]]:
        """For each test net, its mean loss and outputs. Only the first process has any."""
        self._pool_statistics()
        done = self.iteration // self.settings.test_interval - (
            not self.settings.test_initialization
        )
        results = []
        for test, net, count in zip(
            self.tests, self._test_nets, self.settings.test_iter, strict=False
        ):
            numbers = range(max(done, 0) * count, (max(done, 0) + 1) * count)
            with closing(
                test.batches(numbers, self._device, self._dtype, self._decoders)
            ) as batches:
                rows = [
                    [loss, *(x.float().sum() for x in outputs)]
                    for loss, outputs in (net(*batch) for batch in batches)
                ]
            results.append(torch.stack([torch.stack(row) for row in rows]).mean(0).tolist())
        return results

    def snapshot(self) -> Path | None:
        """Every process calls this; the first writes, and returns the path."""
        self._pool_statistics()
        if self._group.rank:
            return None
        state = Snapshot(self.iteration, self._drops, self.blobs.weights(), self._updater.arrays())
        if not all(map(all_finite, state.weights.values())):
            raise DivergedError(
                f"Training diverged by iteration {self.iteration}: weights are not finite."
            )
        return write_snapshot(self._prefix, self.train.graph, state)

    def _pool_statistics(self) -> None:
        """Each process has summed BatchNorm's statistics over its own batches only."""
        for node in self.train.graph.nodes:
            if node.kind == "BatchNorm":
                for sums in self.blobs.of_layer[node.name]:
                    self._group.average(sums)


def _generator(device: torch.device) -> torch.Generator:
    on_gpu = device.type == "cuda"
    return torch.cuda.default_generators[device.index] if on_gpu else torch.default_generator
