"""An audit's pages, which show each finding as faces side by side."""

import base64
import math
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

import cv2

from patchface.eval.report.page import render_page
from patchface.faces.alignment import Template
from patchface.faces.images import ImageError
from patchface.faces.reader import Photo
from patchface.files.parallel import in_order
from patchface.files.writing import write_file
from patchface.model.model import Model
from patchface.progress import tracked
from patchface.search.findings import Case, Faces, Kind

SHOWN = 3
"""Faces of each person in a finding."""

_TEMPLATE = Path(__file__).with_name("audit.html.j2")
_FIRST_PAGE = "report.html"
_A_PAGE = 200
"""Findings of one kind. The first page has the first of every kind."""
_HEIGHT = 96


class _Section(NamedTuple):
    kind: Kind
    cases: Sequence[Case]
    page: int
    """From 0."""
    files: list[str]
    """The page of each part of this kind's findings."""
    total: int


def write_pages(
    folder: Path,
    cases: Sequence[Case],
    summary: Mapping[str, object],
    notes: Sequence[str],
    model: Model,
) -> None:
    pages: dict[str, list[_Section]] = {_FIRST_PAGE: []}
    for kind in get_args(Kind):
        own = [case for case in cases if case.finding.kind == kind]
        count = math.ceil(len(own) / _A_PAGE)
        files = [f"{kind}-{n + 1}.html" if n else _FIRST_PAGE for n in range(count)]
        for n, file in enumerate(files):
            section = _Section(kind, own[n * _A_PAGE : (n + 1) * _A_PAGE], n, files, len(own))
            pages.setdefault(file, []).append(section)

    template = model.networks[0].preprocessing.template

    def write(file: str) -> None:
        context = {"sections": pages[file], "is_first": file == _FIRST_PAGE, "notes": notes}
        shown = partial(_shown, template)
        page = render_page(_TEMPLATE, {}, **summary, **context, model=model.label, shown=shown)
        write_file(folder / file, page)

    list(tracked("Writing pages", in_order(write, pages, model.runtime.cores), len(pages)))
    for path in folder.glob("*.html"):
        is_page = re.fullmatch(rf"({'|'.join(get_args(Kind))})-\d+", path.stem)
        if is_page and path.name not in pages:
            path.unlink()


def _shown(template: Template, faces: Faces) -> list[tuple[str, str | None]]:
    """The name and picture of the first few."""
    pairs = zip(faces.listed[:SHOWN], faces.photos, strict=False)
    return [(entry.name, _thumbnail(photo, template)) for entry, photo in pairs]


def _thumbnail(photo: Photo, template: Template) -> str | None:
    """The whole photo if it has no face, and None if it cannot be read."""
    try:
        image = photo.crop(template).image if photo.face else photo.read()
    except ImageError:
        return None
    width = min(max(round(_HEIGHT * image.shape[1] / image.shape[0]), 1), 2 * _HEIGHT)
    small = cv2.resize(image, (width, _HEIGHT), interpolation=cv2.INTER_AREA)
    encoded = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.tobytes()).decode()}"
