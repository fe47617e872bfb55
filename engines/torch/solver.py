"""Caffe's solver on PyTorch: its state, one step, its test phase, and its snapshots."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from patchface.engines.job import Job
from patchface.engines.torch.blobs import Blobs
from patchface.engines.torch.chance import batch_key
from patchface.engines.torch.compiling import compiled
from patchface.engines.torch.fed_graph import FedGraph
from patchface.engines.torch.net import Net
from patchface.engines.torch.process_group import ProcessGroup
from patchface.engines.torch.replay import replayed
from patchface.engines.torch.stores import Room
from patchface.engines.torch.transfers import download, upload
from patchface.engines.torch.updates import Updater, learning_rate
from patchface.files.errors import DivergedError, InputError
from patchface.nets.costs import caffe_training_bytes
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
        self.passes, self._parts = group.share(settings.iter_size)
        self.train = FedGraph(
            job.solver.train_layers,
            (self._seed, 0),
            device,
            lambda batch: group.cut(batch, settings.iter_size),
            training=True,
        )
        self.tests = [
            FedGraph(layers, (self._seed, 1 + index), device, training=False)
            for index, layers in enumerate(job.solver.test_layers if group.rank == 0 else ())
        ]
        self.blobs = Blobs(device)
        self._load(job)
        self.blobs.require_gradients(self.train.graph)
        self._net = Net(self.train.graph, self.blobs, self.train.reported, dtype, training=True)
        if not any(blob.value.requires_grad for blob in self.blobs.learnable):
            raise InputError("The net has nothing to learn: no loss reaches a blob with a rate.")
        self._test_nets = []
        for test in self.tests:
            self.blobs.add(test.graph, {}, self._seed)
            self._test_nets.append(
                Net(test.graph, self.blobs, test.reported, dtype, training=False)
            )
        self._tops, self._forward = self.train.tops, self._net.__call__
        # An exchange between processes is left out of the CUDA graph, and so is what follows it.
        self._replayed = replayed(self._whole_step if group.size == 1 else self._passes, device)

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

    def compile(self) -> None:
        self._tops, self._forward = compiled(self._tops), compiled(self._forward)

    def keep_images(self) -> list[str]:
        """Find room for those that will be read twice. Say where the training images are."""
        steps, places = self.settings.max_iter - self.iteration, []
        for feed, size in zip(self.train.feeds, self.train.sizes, strict=True):
            if steps * self.passes * self._group.size * size > len(feed):
                room = Room.for_training(self._device, caffe_training_bytes(self.train.graph))
                places.append(feed.keep_in(room))
        for feed in (feed for test in self.tests for feed in test.feeds):
            feed.keep_in(Room.for_testing())
        return places

    def batches(self) -> Generator[list[Tensor]]:
        numbers = self._batch_numbers(self.iteration, self.settings.max_iter)
        return self.train.batches(numbers, self._decoders)

    def step(
        self, batches: Iterator[list[Tensor]], *, wants_to_stop: bool
    ) -> tuple[float, Callable[[], np.ndarray]]:
        """Queue one step. Return its rate, and a function that waits for its results.

        Those are the share of the processes that want to stop, the mean loss, and the last pass's
        outputs.
        """
        rate, self._drops = learning_rate(self.settings, self.iteration, self._drops)
        numbers = self._batch_numbers(self.iteration, self.iteration + 1)
        keys = [x for n in numbers for x in (batch_key(self._seed, n), n // self._parts)]
        size = self._updater.step_size(rate, self.iteration)
        (inputs,) = upload([np.array([size, wants_to_stop, *keys], float)], self._device)
        results = self._replayed(inputs, *(tensor for _ in numbers for tensor in next(batches)))
        if self._group.size > 1:
            self._group.average(results)
            self._updater.step(results[1:], inputs[0], self.passes)
        self.iteration += 1
        return rate, download(results[0])

    def _passes(self, inputs: Tensor, *batches: Tensor) -> Sequence[Tensor]:
        """A step's results, and then its gradients."""
        losses, each = [], len(batches) // self.passes
        for number, keys in enumerate(inputs[2:].view(-1, 2)):
            self._net.begin_pass(keys)
            batch = batches[number * each : (number + 1) * each]
            loss, outputs = self._forward(*self._tops(batch, self._dtype))
            loss.backward()
            losses.append(loss.detach())
        results = [inputs[1], torch.stack(losses).mean(), *outputs]
        return [_in_a_row(results), *self._updater.take_gradients()]

    def _whole_step(self, inputs: Tensor, *batches: Tensor) -> Sequence[Tensor]:
        results, *gradients = self._passes(inputs, *batches)
        self._updater.step(gradients, inputs[0], self.passes)
        return [results]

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
            numbers, rows = range(max(done, 0) * count, (max(done, 0) + 1) * count), []
            with closing(test.batches(numbers, self._decoders)) as batches:
                for number, batch in zip(numbers, batches, strict=True):
                    net.begin_pass(torch.tensor([batch_key(self._seed, number), number]))
                    loss, outputs = net(*test.tops(batch, self._dtype))
                    rows.append(_in_a_row([loss, *outputs]))
            results.append(torch.stack(rows).mean(0).tolist() if rows else [])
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
        names = (node.name for node in self.train.graph.nodes if node.kind == "BatchNorm")
        self._group.average([sums for name in names for sums in self.blobs.of_layer[name]])


def _in_a_row(numbers: Sequence[Tensor]) -> Tensor:
    return torch.cat([x.float().ravel() for x in numbers])
