"""Training the cascade: MFM-FaceNet, a RES-FaceNet for each patch, and their selection."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from patchface.cascade import Cascade, load_cascade, save_cascade
from patchface.embedding import embed_cached, features_of
from patchface.eval.calibration import people_needed
from patchface.eval.fitting import Method
from patchface.eval.pairs import sample_pairs
from patchface.eval.scorers import centred_cosines
from patchface.eval.selection import select_patches
from patchface.faces.aligned_set import MIN_HELD_OUT, AlignedSet, Face, split_people
from patchface.faces.alignment import AlignedFace
from patchface.faces.images import read_image
from patchface.faces.listing import list_photos
from patchface.faces.locating import Finding
from patchface.faces.patches import CANDIDATES, Patch
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.parallel import in_order, thread_count
from patchface.files.text import write_json
from patchface.files.writing import write_file
from patchface.gen.architectures import ARCHITECTURES
from patchface.gen.settings import Settings
from patchface.model import MANIFEST, Model, load_model
from patchface.progress import progress
from patchface.runtime import Runtime
from patchface.workflows.calibrate import fit, limited, people_digest
from patchface.workflows.net_run import NetRun, Trainer

log = logging.getLogger(__name__)

FIRST, LATER = ARCHITECTURES["mfm-facenet"], ARCHITECTURES["res-facenet"]
PEOPLE_NEEDED = people_needed(Method(FIRST.scorer)) + MIN_HELD_OUT
KEPT = 8

_FACES_TO_SELECT_ON = 10_000


def check_counts(candidates: int, keep: int) -> None:
    if not 2 <= keep <= candidates <= len(CANDIDATES):
        raise InputError(f"The cascade needs 2 ≤ --keep ≤ --candidates ≤ {len(CANDIDATES)}.")


def people_to_hold_out(data: StrPath | None) -> int:
    """The cascade paper keeps a tenth of its people for the metrics."""
    people = len({photo.person for photo in list_photos(Path(data))[0]}) if data else None
    if people is not None and people < PEOPLE_NEEDED + 2:
        raise InputError(f"The cascade needs {PEOPLE_NEEDED + 2} people; {data} has {people}.")
    return max((people or 0) // 10, PEOPLE_NEEDED)


def train_cascade(
    faces: AlignedSet,
    settings: Settings,
    root: Path,
    trainer: Trainer,
    note: str,
    *,
    candidates: int,
    keep: int,
    restart: bool,
) -> tuple[Cascade, list[Face]]:
    """The calibrated cascade, and held-out faces that had no part in choosing or calibrating it."""
    if faces.held_out_people < PEOPLE_NEEDED:
        raise InputError(
            f"The cascade needs {PEOPLE_NEEDED} held-out people, and {faces.root} has "
            f"{faces.held_out_people}. Prepare it with --hold-out."
        )
    runs = [NetRun(FIRST, settings, faces, root / "nets/mfm", note)] + [
        NetRun(LATER, settings, faces, root / f"nets/patch{number:02}", note, patch)
        for number, patch in enumerate(CANDIDATES[:candidates])
    ]
    for run in runs:  # all first, so that a refusal does not come days into the training
        run.set_up(restart=restart)
    first, *patches = (
        _trained(run, trainer, f"{n} of {len(runs)}") for n, run in enumerate(runs, 1)
    )

    spare = faces.held_out_people - PEOPLE_NEEDED + MIN_HELD_OUT
    reported = max(MIN_HELD_OUT, min(faces.held_out_people // 4, spare))
    fitting, unseen = split_people(faces.held_out(), reported)
    photos, names = [faces.root / x.file for x in fitting], [x.person for x in fitting]

    chosen = _select(patches, *limited(photos, names, _FACES_TO_SELECT_ON), keep)
    log.info("The patches that work best together are %s.", ", ".join(map(str, chosen)))
    write_json(root / "patches.json", {"chosen": chosen, "candidates": candidates})
    stages = ((first,), (patches[0],), tuple(patches[number] for number in chosen[1:]))
    cascade = Cascade(root / "model", stages)
    stored = load_cascade(cascade.folder) if (cascade.folder / MANIFEST).exists() else None
    is_current = stored and [x.digest for x in stored.nets] == [x.digest for x in cascade.nets]
    if stored and is_current and stored.calibration["people_digest"] == people_digest(names):
        return stored, unseen
    cascade = fit(cascade, photos, names, Method(FIRST.scorer), Finding(), Runtime())
    if is_current:  # the user's calibration is kept, but it may have seen the report's people
        log.warning(
            "%s was calibrated again by hand. The report is of the run's own fit.", cascade.folder
        )
        return cascade, unseen
    save_cascade(cascade, cascade.folder)
    return load_cascade(cascade.folder), unseen


def _trained(run: NetRun, trainer: Trainer, place: str) -> Model:
    if run.is_finished:
        return load_model(run.root / "model")
    log.info("Net %s: %s", place, run.root.name)
    if run.patch:
        _cut(run.faces, run.patch, run.images)
    model = run.train(trainer)
    if run.patch:  # twenty copies of the data would fill a disk
        shutil.rmtree(run.images)
    return model


def _cut(faces: AlignedSet, patch: Patch, folder: Path) -> None:
    """Caffe's ImageData reads files, so the patches are written out, under the faces' own names."""
    if (folder / "train.txt").exists():
        return
    training = [face for face in faces.faces() if face.split != "held-out"]

    def cut(face: Face) -> None:
        whole = AlignedFace(read_image(faces.root / face.file), np.reshape(face.landmarks, (5, 2)))
        path = folder / face.file
        write_file(path, cv2.imencode(path.suffix, patch.cut(whole))[1].tobytes())

    with (
        closing(in_order(cut, training, thread_count())) as done,
        progress("Cutting", len(training)) as bar,
    ):
        for _ in done:
            bar.advance()
    for name in ("val.txt", "train.txt"):
        write_file(folder / name, (faces.root / name).read_bytes())


def _select(nets: Sequence[Model], photos: list[Path], people: list[str], keep: int) -> list[int]:
    pairs, runtime = sample_pairs(np.array(people), each=2000), Runtime()
    reader = Cascade(Path(), (tuple(nets),)).reader(photos, Finding(), runtime.cores)
    features = (features_of(embed_cached(x, photos, reader, runtime, mirror=False)) for x in nets)
    return select_patches(
        [centred_cosines(x, pairs, x.mean(axis=0)) for x in features], pairs.same, keep
    )
