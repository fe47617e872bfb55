"""`patchface eval`: a model on LFW or on held-out people, or the protocol on given scores."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from patchface.embedding import embed_cached
from patchface.eval import lfw
from patchface.eval.pairs import Pairs, sample_pairs
from patchface.eval.pca import KEPT_VARIANCE
from patchface.eval.protocol import Outcome, cross_validate
from patchface.eval.report import Report
from patchface.eval.score_file import read_scores
from patchface.eval.scorers import check_scorer, scoring
from patchface.faces.aligned_set import AlignedSet
from patchface.faces.detector import NoDetectorError
from patchface.faces.images import read_image
from patchface.faces.locating import Finding
from patchface.faces.reader import FaceReader
from patchface.files import StrPath
from patchface.files.cache import file_digest
from patchface.files.errors import InputError
from patchface.model import Model, load_model
from patchface.runtime import Runtime

log = logging.getLogger(__name__)

# A threshold is the best of many near-equals, so for a weak model even a harmless change in the
# scores can move the accuracy by tenths of a point. Figures are therefore Caffe's by default.
_EXACT = Runtime(precision="fp32")
_LFW_LANDMARKS = "lfw_landmark.txt"


def evaluate_lfw(
    model: StrPath,
    *,
    images: StrPath | None = None,
    out: StrPath | None = None,
    pairs: StrPath | None = None,
    landmarks: StrPath | None = None,
    detector: StrPath | None = None,
    aligned: bool = False,
    scorer: str = "pca-cosine",
    pca: float = KEPT_VARIANCE,
    mirror: bool = True,
    runtime: Runtime | None = None,
) -> Report:
    """Score a model on LFW's View 2, and write the report into `out` if given.

    `images` holds a folder per person, or such a folder. Without it, LFW is downloaded.
    """
    check_scorer(scorer, pca)
    loaded, runtime = load_model(model), runtime or _EXACT
    folder = Path(images) if images else lfw.download_lfw()
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the one that holds LFW's photos.")
    pairs_file = Path(pairs) if pairs else lfw.find_pairs_file(folder)
    listed = lfw.read_pairs(pairs_file)
    photos = lfw.find_photos(folder, listed.names)

    template = loaded.preprocessing.template
    finding = Finding(landmarks, detector, "central", aligned, default_crop=True)
    try:
        reader = FaceReader(photos, template, finding, runtime.cores)
    except NoDetectorError:
        if not (published := lfw.find_beside(folder, _LFW_LANDMARKS)):
            raise
        log.warning("The detector could not be downloaded, so %s gives the landmarks.", published)
        reader = FaceReader(photos, template, replace(finding, landmarks=published), runtime.cores)

    benchmark = "LFW View 2" if file_digest(pairs_file) == lfw.VIEW_2 else pairs_file.name
    report = _evaluate(loaded, photos, listed.pairs, reader, runtime, scorer, pca, mirror=mirror)
    protocol = "restricted, with labelled outside data: no name in LFW is used for fitting"
    report = replace(
        report,
        title=f"{loaded.label} on {benchmark}",
        method={"protocol": protocol, "images": str(folder), **report.method},
    )
    return _written(report, out)


def evaluate_held_out(model: Model, faces: AlignedSet, out: Path) -> Report:
    """Score a model on the people that an aligned set kept out of training."""
    held_out = [face for face in faces.faces() if face.split == "held-out"]
    photos, runtime = [faces.root / face.file for face in held_out], _EXACT
    pairs = sample_pairs([face.person for face in held_out])
    used, index = np.unique([pairs.first, pairs.second], return_inverse=True)
    photos, pairs = [photos[i] for i in used], replace(pairs, first=index[0], second=index[1])
    reader = FaceReader(photos, model.preprocessing.template, Finding(), runtime.cores)
    report = _evaluate(model, photos, pairs, reader, runtime, "pca-cosine", KEPT_VARIANCE)
    # What no learning at all achieves, so that the figure can be read.
    small = (cv2.resize(read_image(x), (24, 24), interpolation=cv2.INTER_AREA) for x in photos)
    pixels = np.array([image.mean(axis=2).ravel() for image in small], np.float32)
    baseline = {"raw pixels": _outcome("pca-cosine", pixels, pairs, KEPT_VARIANCE)}
    report = replace(
        report,
        title=f"{model.label} on {faces.held_out_people} people it has not seen",
        outcomes={**report.outcomes, **baseline},
        method={"protocol": "balanced pairs, in folds that share no person", **report.method},
    )
    return _written(report, out)


def evaluate_scores(scores: StrPath, *, out: StrPath | None = None) -> Report:
    """Apply the protocol to a CSV with the columns fold, score and same."""
    path = Path(scores)
    if out is not None and path.resolve() == Path(out, "scores.csv").resolve():
        raise InputError(f"The report would replace {path}. Name another --out.")
    fold, values, same = read_scores(path)
    outcome = cross_validate(lambda _: values, same, fold)
    notes = ["Same pairs score lower here. Negate distances: a larger score must mean the same."]
    report = Report(
        path.name,
        {"given scores": outcome},
        {"scores": str(path)},
        notes * (outcome.roc.area < 0.4),
    )
    return _written(report, out)


def _evaluate(
    model: Model,
    photos: Sequence[Path],
    pairs: Pairs,
    reader: FaceReader,
    runtime: Runtime,
    scorer: str,
    keep: float,
    *,
    mirror: bool = True,
) -> Report:
    runtime = runtime.settled(model)
    embeddings = embed_cached(model, photos, reader, runtime, mirror=mirror)
    features = np.stack([embedding.feature for embedding in embeddings])
    scorers = dict.fromkeys((scorer, "cosine"))
    default_crops = sum(embedding.default_crop for embedding in embeddings)
    method = {
        "model": str(model.folder),
        "model_digest": model.digest[:16],
        "engine": runtime.engine,
        "precision": runtime.precision,
        "photos": len(photos),
        "alignment": f"{model.preprocessing.template.name}: {reader.description}",
        "default_crops": default_crops,
        "mirror": mirror,
        "dimensions": features.shape[1],
    }
    if scorer == "pca-cosine":
        kept = f"{keep:.0f} dimensions" if keep > 1 else f"{100 * keep:g}% of the variance"
        method["pca"] = f"{kept}, fitted for each fold on the photos of the others"
    notes = [model.note] if model.note else []
    if default_crops:
        notes.append(f"No face was found in {default_crops} photos, so their middle was used.")
    names = ["/".join(photo.parts[-2:]) for photo in photos]
    return Report(
        model.label,
        {name: _outcome(name, features, pairs, keep) for name in scorers},
        method,
        notes,
        [(names[a], names[b]) for a, b in zip(pairs.first, pairs.second, strict=True)],
    )


def _outcome(scorer: str, features: np.ndarray, pairs: Pairs, keep: float) -> Outcome:
    return cross_validate(scoring(scorer, features, pairs, keep), pairs.same, pairs.fold)


def _written(report: Report, out: StrPath | None) -> Report:
    if out is not None:
        report.write(Path(out))
        log.info("The report is %s", Path(out, "report.html"))
    return report
