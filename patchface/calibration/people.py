"""The people on whom a model is calibrated."""

import logging
from pathlib import Path

from patchface.faces.datasets.aligned_set import is_aligned_set, read_set
from patchface.faces.labelled import LabelledPhotos, labelled_photos
from patchface.faces.reader import FaceFinder
from patchface.files.naming import argument

log = logging.getLogger(__name__)


def unseen_people(data: Path, finder: FaceFinder, *, all_people: bool) -> LabelledPhotos:
    """Those of a folder or list, or those whom an aligned set holds out."""
    if all_people or not is_aligned_set(data) or not (aligned := read_set(data)).held_out_people:
        return labelled_photos(data, finder)
    aligned.require(aligned.template, "calibration")
    log.info(
        "Using the %d people that %s holds out. If the nets saw none of it, pass %s.",
        *(aligned.held_out_people, data, argument("all_people", True)),
    )
    return LabelledPhotos.stored(aligned, aligned.held_out())
