"""A teacher's embeddings of an aligned set, as the tables that a student's net looks up."""

import io
import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from patchface.cascade import Cascade, load_cascade
from patchface.embedding import embed_cached, features_of
from patchface.eval.scorers import unit
from patchface.faces.aligned_set import AlignedSet, labels_of
from patchface.faces.locating import Finding
from patchface.faces.probes import probe
from patchface.files import StrPath
from patchface.files.cache import digest
from patchface.files.writing import write_file, write_pieces
from patchface.gen.settings import Targets
from patchface.runtime import Runtime, open_net

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Teacher:
    """Of a cascade, all nets teach, with their embeddings side by side."""

    model: Cascade
    runtime: Runtime

    @property
    def digest(self) -> str:
        return digest([net.digest for net in self.model.nets])

    @cached_property
    def dimensions(self) -> int:
        total = 0
        for model in self.model.nets:
            with open_net(model, self.runtime) as net:
                total += net(model.preprocessing([probe(model.preprocessing.template, 0)])).size
        return total

    def targets(self, faces: AlignedSet, folder: Path) -> Targets:
        return Targets(folder, faces.images + faces.validation_images, self.dimensions)

    def write(self, faces: AlignedSet, folder: Path) -> None:
        """The teacher sees the set's own faces, warped to its template, as the student will."""
        learned = [face for face in faces.faces() if face.split != "held-out"]
        photos = [faces.root / face.file for face in learned]
        finding = Finding(realign_from=faces.template)
        reader = self.model.reader(photos, finding, self.runtime.cores)
        log.info("%s embeds %s faces for its student.", self.model.label, f"{len(photos):,}")
        columns = []
        for net in self.model.nets:
            results = embed_cached(net, photos, reader, self.runtime, mirror=True)
            plain, mirrored = np.hsplit(features_of(results), 2)
            # Training mirrors at random, so one target serves a face and its mirror image.
            columns.append(unit(unit(plain) + unit(mirrored)))
        label = labels_of(learned)
        _save(folder / "embeddings.npy", unit(np.hstack(columns)))
        _save(folder / "people.npy", np.array([[label[face.person]] for face in learned]))
        for split in ("val", "train"):
            lines = (f"{x.file} {row}\n" for row, x in enumerate(learned) if x.split == split)
            write_file(folder / f"{split}.txt", "".join(lines))


def open_teacher(folder: StrPath) -> Teacher:
    return Teacher(load_cascade(folder), Runtime())


def _save(path: Path, table: np.ndarray) -> None:
    np.save(buffer := io.BytesIO(), table.astype(np.float32, copy=False))
    write_pieces(path, [buffer.getbuffer()])
