"""Caffe's ImageData reads files, so a patch of every face is written out, under the face's name."""

from dataclasses import asdict
from pathlib import Path

import cv2

from patchface.faces.datasets.aligned_set import AlignedSet, StoredFace
from patchface.faces.patches import Patch
from patchface.faces.reader import stored_photos
from patchface.files.parallel import in_order
from patchface.files.writing import write_file
from patchface.progress import tracked
from patchface.training.record import Record


def cut_patches(
    record: Record, faces: AlignedSet, patch: Patch, folder: Path, threads: int
) -> None:
    inputs = {"data": faces.content, "patch": asdict(patch)}
    if record.is_done(folder, inputs):
        return
    record.forget(folder)
    training = [face for face in faces.faces() if face.split != "held-out"]

    def cut(face: StoredFace) -> None:
        (photo,), path = stored_photos(faces, [face]), folder / face.file
        image = patch.cut(photo.crop(faces.template))
        write_file(path, cv2.imencode(path.suffix, image)[1].tobytes())

    for _ in tracked("Cutting", in_order(cut, training, threads), len(training)):
        pass
    for name in ("val.txt", "train.txt"):
        write_file(folder / name, (faces.root / name).read_bytes())
    record.finish(folder, inputs)
