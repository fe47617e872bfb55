"""Recognising the people who calibrated a model, so that a report on them can say so.

A model folder gets passed around, so it holds digests of the photos and nobody's name. The names
stay in the private cache of whoever calibrated it.
"""

import json
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np

from patchface.faces.labelled import people_digest
from patchface.faces.reader import Photo
from patchface.files.cache import cache_folder, digest
from patchface.files.paths import composed
from patchface.files.text import read_text, write_json
from patchface.model.model import Model


def photo_marks(photos: Sequence[Photo]) -> np.ndarray:
    return np.array([int(digest(x.content_digest)[:16], 16) for x in photos], np.uint64)


def remember_people(key: str, people: Iterable[str]) -> None:
    write_json(_names_file(key), {"people": sorted(set(map(str, people)))})


def overlap_warning(model: Model, photos: Sequence[Photo], people: Collection[str]) -> str:
    """What a report on these photos, of these people, must say first; or nothing."""
    key, names = str(model.calibration.get("people_digest")), set(people)
    if names and key == people_digest(names):
        finding = "These are the people who calibrated the model"
    elif seen := int(np.isin(photo_marks(photos), model.calibration_photos).sum()):
        finding = f"{seen:,} of these {len(photos):,} photos calibrated the model"
    elif shared := len(set(map(composed, names)) & _remembered(key)):
        finding = f"{shared:,} of these {len(names):,} people are named as some who calibrated it"
    else:
        return ""
    return f"{finding}, so its own scorer and threshold may do better here than on new people."


def _remembered(key: str) -> set[str]:
    file = _names_file(key)
    return set(map(composed, json.loads(read_text(file))["people"])) if file.is_file() else set()


def _names_file(key: str) -> Path:
    return cache_folder("calibrations") / f"{digest(key)[:16]}.json"
