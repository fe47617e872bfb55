"""A benchmark from any file of pairs: a user's own, or one that a data set ships with."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Literal

from patchface.eval.datasets import bin_file, calfw, cfp, lfw, pair_file
from patchface.evaluation.benchmark import Benchmark, lfw_benchmark, published_photos
from patchface.faces.alignment import TEMPLATES
from patchface.faces.datasets.folders import has_photo_suffix
from patchface.faces.reader import FaceFinder, Photo
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.paths import located
from patchface.files.tables import read_entries, where_paths_start

log = logging.getLogger(__name__)

_BY_FOLDS = "each fold is judged by what the others teach"
_LINES_TO_TELL = 100


def pairs_benchmark(path: Path, folder: StrPath | None, finder: FaceFinder) -> Benchmark:
    """Of any file of pairs that is known, or of CFP's folder. Its photos are in `folder`."""
    kind, images = kind_of(path), Path(folder) if folder else None
    if kind == "lfw":
        return lfw_benchmark(images or path.parent, path, finder)
    if kind == "cfp":
        return _cfp_benchmark(path, images, finder)
    if kind == "bin":
        if images:
            raise InputError(f"{path} holds its own faces, and takes no {argument('images')}.")
        return _bin_benchmark(path)
    if kind == "calfw":
        table = calfw.read_lines(path, has_photo_suffix)
        listed, take = calfw.pairs_in(table), published_photos
        people = set(map(calfw.person_in, listed.names))
    else:
        table = pair_file.read_lines(path, has_photo_suffix)
        listed, take = pair_file.pairs_in(table, has_photo_suffix), _anybodys
        people = {(table.folder(images) / name).parent.name for name in listed.names}
    photos = take(_found(table.folder(images), listed.names, path, where_paths_start()), finder)
    facts = {"protocol": _BY_FOLDS, "pair_list": str(path)}
    return Benchmark(path.name, photos, listed.pairs, facts, listed.names, people=people)


def kind_of(path: Path) -> Literal["list", "bin", "lfw", "calfw", "cfp"]:
    if path.is_dir():
        return "cfp"
    if path.suffix.lower() == ".bin":
        return "bin"
    lines = [x for _, readings in islice(read_entries(path), _LINES_TO_TELL) for x in readings]
    if any(pair_file.is_line(cells, has_photo_suffix) for cells in lines):
        return "list"
    if any(calfw.is_line(cells, has_photo_suffix) for cells in lines):
        return "calfw"
    return "lfw" if any(map(lfw.is_pair, lines)) else "list"


def _cfp_benchmark(folder: Path, images: Path | None, finder: FaceFinder) -> Benchmark:
    split, *others = cfp.find_splits(folder)
    for other in others:
        log.info(
            "This is %s. For %s, name %s.", cfp.TITLES[split.name], cfp.TITLES[other.name], other
        )
    listed = cfp.read_split(split, has_photo_suffix)
    names = [name.removeprefix(f"{cfp.IMAGES}/") for name in listed.names]
    advice = f"Name the folder of people with {argument('images')}."
    if images:
        paths = _found(images, names, split, advice)
    else:
        paths = _found(split.parents[1], listed.names, split, advice)
    facts = {"protocol": _BY_FOLDS, "pair_list": str(split)}
    title, photos = cfp.TITLES[split.name], published_photos(paths, finder)
    return Benchmark(title, photos, listed.pairs, facts, names)


def _found(folder: Path, names: Sequence[str], source: Path, advice: str) -> list[Path]:
    paths = [located(folder, name) for name in names]
    check_found(paths, source, advice)
    return paths


def check_found(paths: Sequence[Path], source: Path, advice: str) -> None:
    if missing := [photo for photo in paths if not photo.is_file()]:
        raise InputError(
            f"{len(missing):,} photos in {source} are not found, such as {missing[0]}, and a "
            f"benchmark drops no pair. {advice}"
        )


def _bin_benchmark(path: Path) -> Benchmark:
    images, pairs = bin_file.read_bin(path)
    names = [f"{path.name}, image {n + 1}" for n in range(len(images))]
    finder, template = FaceFinder(), TEMPLATES[bin_file.TEMPLATE]
    photos = [
        Photo(*named, finder, warp_from=template) for named in zip(images, names, strict=True)
    ]
    facts = {"protocol": "InsightFace's: ten consecutive folds", "pair_list": str(path)}
    return Benchmark(path.name, photos, pairs, facts, names)


def _anybodys(paths: Sequence[Path], finder: FaceFinder) -> list[Photo]:
    return replace(finder, face="main", default_crop=True).photos(paths, for_patches=True)
