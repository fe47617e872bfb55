"""A model's features of the photos that it is tested on, and what a report says of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from patchface.eval.scoring.fitting import PLAIN, ScorerSettings
from patchface.faces.reader import Photo
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.inference.cache import cached_embeddings
from patchface.model.model import Model


@dataclass(frozen=True)
class Embedded:
    features: np.ndarray
    """(N, D): every network's, side by side."""
    widths: list[int]
    facts: dict[str, object]
    notes: list[str]


def embed_photos(
    model: Model, photos: Sequence[Photo], mirror: bool | None, *, is_own: bool
) -> Embedded:
    """`is_own` says that they are for the model's own scorer."""
    if is_own and mirror not in (None, model.mirror):
        raise InputError(
            f"Mirroring is part of a model's calibration. Name a {argument('scorer')} to change it."
        )
    mirror = model.mirror if is_own else mirror is not False
    # A threshold is the best of many near-equals, so for a weak model even a harmless change in
    # the scores can move the accuracy by tenths of a point. Hence fp32, unless it was calibrated.
    precisions = [model.runtime.precision_for(x, exact=True) for x in model.networks]
    columns = [
        cached_embeddings(x, photos, replace(model.runtime, precision=at), mirror=mirror)
        for x, at in zip(model.networks, precisions, strict=True)
    ]
    features = np.hstack(columns) if columns[1:] else columns[0]
    default_crops = sum(photo.has_default_crop for photo in photos)
    facts = {
        "model": str(model.folder),
        "model_digest": " ".join(network.digest[:8] for network in model.networks),
        "engine": model.runtime.engine,
        "precision": ", ".join(dict.fromkeys(precisions)),
        "photos": len(photos),
        "alignment": f"{template_names(model)}: {_alignment(photos)}",
        "default_crops": default_crops,
        "mirror": mirror,
        "dimensions": features.shape[1],
    }
    notes = []
    if default_crops:
        notes.append(f"No face was found in {default_crops} photos, so their middle was used.")
    if is_own:
        notes += filter(None, [*model.caveats, model.missing_guard])
    return Embedded(features, [column.shape[1] for column in columns], facts, notes)


def template_names(model: Model) -> str:
    return ", ".join(dict.fromkeys(x.preprocessing.template.name for x in model.networks))


def fitting_fact(model: Model, settings: ScorerSettings | None, source: str) -> str:
    """`source` says where a scorer that needs fitting is fitted."""
    if settings is None:
        what = "scorers and thresholds" if len(model.stages) > 1 else "scorer"
        return f"the model's own {what}, from {model.calibration.get('people')} outside people"
    if settings.name in PLAIN:
        return "only the threshold"
    keep = settings.keep
    kept = f"{keep:.0f} dimensions" if keep > 1 else f"{keep:.1%} of the variance"
    return f"{source}, with PCA to {kept}"


def _alignment(photos: Sequence[Photo]) -> str:
    finder = next((photo.finder for photo in photos if not photo.is_aligned), None)
    if finder is None:
        return "already aligned"
    if finder.landmarks:
        return f"landmarks from {Path(finder.landmarks).name}"
    return f"the {finder.face} face found by {finder.yunet.path.name}"
