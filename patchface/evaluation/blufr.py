"""`patchface eval blufr`: a model on all of LFW, by the BLUFR protocol."""

from pathlib import Path
from typing import Unpack

import numpy as np

from patchface.eval.datasets import lfw
from patchface.eval.datasets.blufr import FILE_NAME, read_blufr
from patchface.eval.population import Population
from patchface.eval.report.folder import written
from patchface.eval.report.open_set import OpenSetReport
from patchface.evaluation.benchmark import lfw_finder, lfw_folder, published_photos
from patchface.evaluation.features import embed_photos
from patchface.evaluation.job import EvaluationOptions, open_job
from patchface.evaluation.open_set import OpenSet, Trial
from patchface.faces.labelled import LabelledPhotos
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.naming import argument


def evaluate_blufr(
    model: StrPath,
    *,
    images: StrPath | None = None,
    config: StrPath | None = None,
    **options: Unpack[EvaluationOptions],
) -> OpenSetReport:
    """Score a model on BLUFR's ten trials, which `config` lists. It is looked for by the photos.

    `images` holds a folder per person, or such a folder. Without it, LFW is downloaded.
    """
    job = open_job(model, **options)
    file = config or (images and lfw.find_beside(Path(images), FILE_NAME))
    if not file:
        raise InputError(f"Name {FILE_NAME}, from BLUFR's toolkit, with {argument('config')}.")
    protocol, folder = read_blufr(Path(file)), lfw_folder(images)
    paths = lfw.find_photos(folder, protocol.names)
    photos = published_photos(paths, lfw_finder(folder, job.model.finder))
    test = OpenSet(
        job,
        LabelledPhotos(photos, np.array([path.parent.name for path in paths])),
        [f"{path.parent.name}/{path.name}" for path in paths],
        embed_photos(job.model, photos, job.mirror, is_own=job.settings is None),
        Population.of(protocol.labels, np.ones(len(paths), bool)),
        [Trial(x.training, x.test, [x.split]) for x in protocol.trials],
    )
    facts: dict[str, object] = {
        "protocol": "BLUFR: all pairs of each trial's test photos, and one gallery from them",
        "images": str(folder),
        "config": str(file),
        "pairs_digest": protocol.digest,
        "galleries_digest": protocol.digest,
    }
    title = "BLUFR" if protocol.is_published else Path(file).name
    return written(test.report("blufr", title, facts), job.out)
