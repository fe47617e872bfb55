"""Embeddings from Caffe itself: slow, and the reference for every other engine."""

import subprocess
import tempfile
import threading
from contextlib import suppress
from math import prod
from pathlib import Path

import numpy as np

from patchface.engines.caffe.build import failure, find_caffe
from patchface.files.errors import InputError
from patchface.nets.deploy import to_net
from patchface.nets.graph import Blob, Graph
from patchface.nets.prototxt import to_text


class CaffeNet:
    """Maps (N, C, H, W) faces to (N, D) embeddings, one face at a time, in a pycaffe process."""

    def __init__(self, graph: Graph, weights: Path, feature: Blob, threads: int) -> None:
        caffe = find_caffe()
        self._scratch = tempfile.TemporaryDirectory()
        prototxt, self._log = (Path(self._scratch.name, name) for name in ("net.prototxt", "log"))
        prototxt.write_text(to_text(to_net(graph, "embedding")), encoding="utf-8")
        worker = Path(__file__).with_name("worker.py")
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [caffe.python, worker, prototxt, weights, feature.name],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=caffe.environment(threads),
            )
        self._answer_bytes = 4 * prod(feature.shape)
        self._turn = threading.Lock()

    def __call__(self, faces: np.ndarray) -> np.ndarray:
        with self._turn:
            return np.stack([self._embed(face) for face in faces])

    def _embed(self, face: np.ndarray) -> np.ndarray:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):  # the short answer below reports it
            self._process.stdin.write(face.astype(np.float32, copy=False).tobytes())
            self._process.stdin.flush()
        answer = self._process.stdout.read(self._answer_bytes)
        if len(answer) < self._answer_bytes:
            status = self._process.wait()
            raise InputError(failure(self._log.read_text(errors="replace"), status))
        return np.frombuffer(answer, np.float32)

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._scratch.cleanup()
