"""A benchmark: photos and pairs of them. It knows no model."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from patchface.eval.datasets import bin_file, lfw, ytf
from patchface.eval.datasets.pair_file import read_pair_file
from patchface.eval.pairs import Pairs, sample_pairs
from patchface.eval.protocol import Outcome, cross_validate
from patchface.eval.scoring.fitting import ScorerSettings, scoring
from patchface.eval.videos import sample_frames
from patchface.faces.alignment import TEMPLATES
from patchface.faces.datasets.aligned_set import AlignedSet, StoredFace
from patchface.faces.datasets.folders import has_photo_suffix
from patchface.faces.reader import FaceFinder, Photo, stored_photos
from patchface.faces.yunet import NoDetectorError, detector_file
from patchface.files import StrPath
from patchface.files.cache import file_digest
from patchface.files.errors import InputError
from patchface.files.naming import argument

log = logging.getLogger(__name__)

_LFW_LANDMARKS = "lfw_landmark.txt"
_MAX_SAMPLES = 10_000


@dataclass(frozen=True)
class Benchmark:
    title: str
    photos: Sequence[Photo]
    pairs: Pairs
    facts: Mapping[str, object]
    """Its protocol and source, as a report states them."""
    names: Sequence[str] = ()
    """What a report calls each photo, if not by the end of its path."""
    notes: Sequence[str] = ()
    people: Collection[str] = ()
    """Their names, as far as they are known."""
    warning: str = ""
    """What a report on the model's own scorer must say first."""

    @property
    def paths(self) -> list[Path]:
        return [photo.source for photo in self.photos if isinstance(photo.source, Path)]

    @property
    def pair_names(self) -> list[tuple[str, str]]:
        names = self.names or ["/".join(path.parts[-2:]) for path in self.paths]
        pairs = zip(self.pairs.first, self.pairs.second, strict=True)
        return [(names[a], names[b]) for a, b in pairs]

    def outcome(self, scores: np.ndarray) -> Outcome:
        """Fixed scores under the protocol, which chooses each fold's threshold on the others."""
        return cross_validate(lambda _: scores, self.pairs.same, self.pairs.fold)

    def fitted(self, settings: ScorerSettings, features: np.ndarray, widths: list[int]) -> Outcome:
        fit = scoring(settings, features, widths, self.pairs)
        return cross_validate(fit, self.pairs.same, self.pairs.fold)


def lfw_benchmark(images: StrPath | None, pairs: StrPath | None, finder: FaceFinder) -> Benchmark:
    folder = Path(images) if images else lfw.download_lfw()
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the one that holds LFW's photos.")
    file = Path(pairs) if pairs else lfw.find_pairs_file(folder)
    listed = lfw.read_pairs(file)
    paths = lfw.find_photos(folder, listed.names)
    published = lfw.find_beside(folder, _LFW_LANDMARKS)
    if published and not (finder.landmarks or finder.aligned):
        try:
            detector_file(finder.detector)
        except NoDetectorError:
            log.warning("The detector could not be downloaded, so %s gives landmarks.", published)
            finder = replace(finder, landmarks=published)
    title = "LFW View 2" if file_digest(file) == lfw.VIEW_2 else file.name
    protocol = "restricted, with labelled outside data: no name in LFW is used for fitting"
    facts = {"protocol": protocol, "images": str(folder)}
    people = {path.parent.name for path in paths}
    return Benchmark(title, _published(paths, finder), listed.pairs, facts, people=people)


def ytf_benchmark(
    frames: Path,
    splits: StrPath | None,
    finder: FaceFinder,
    protocol: str = "cascade",
    samples: int | None = None,
    seed: int = 0,
) -> Benchmark:
    if protocol not in ytf.PROTOCOLS:
        choices = " or ".join(ytf.PROTOCOLS)
        raise InputError(f"{argument('protocol')} is {choices}, not {protocol!r}.")
    rules, root = ytf.PROTOCOLS[protocol], ytf.frames_root(frames)
    samples = rules.samples if samples is None else samples
    if not (1 <= samples <= _MAX_SAMPLES and seed >= 0):
        raise InputError(
            f"{argument('samples')} is from 1 to {_MAX_SAMPLES:,}, and {argument('seed')} from 0."
        )
    splits = splits or lfw.find_beside(root, "splits.txt") or lfw.find_beside(frames, "splits.txt")
    if not splits:
        raise InputError(
            f"No splits.txt is in or beside {frames}. Name it with {argument('splits')}."
        )
    listed, corrected = ytf.read_splits(Path(splits), rules.folds)
    files = ytf.list_frames(root, listed.names)
    sampled, pairs = sample_frames(
        listed.names, list(map(len, files)), listed.pairs, samples, seed, crossed=rules.crossed
    )
    paths = [root / listed.names[video] / files[video][frame] for video, frame in sampled]
    photos, boxes = _published(paths, finder), ytf.read_boxes(root, paths)
    for path, photo in zip(paths, photos, strict=True):
        if not (finder.landmarks or photo.is_aligned):
            photo.box = boxes.get(path)
    sample = "frames a video, each with each" if rules.crossed else "pairs of frames"
    facts = {
        "protocol": f"the {protocol} paper's: the mean score of up to {samples} random {sample}",
        "frames": str(root),
        "seed": seed,
        "labels": "corrected" if corrected else "original",
        "face_boxes": len(boxes),
    }
    names = [listed.names[video] for video, _ in sampled]
    people = {path.parent.parent.name for path in paths}
    return Benchmark("YouTube Faces", photos, pairs, facts, names, people=people)


def list_benchmark(path: Path, finder: FaceFinder) -> Benchmark:
    listed = read_pair_file(path, has_photo_suffix)
    paths = [path.parent / name for name in listed.names]
    if missing := [photo for photo in paths if not photo.is_file()]:
        raise InputError(
            f"{len(missing):,} photos in {path} are not found, such as {missing[0]}. Paths start "
            "from the list's own folder, and a benchmark drops no pair."
        )
    facts = {"protocol": "each fold is judged by what the others teach", "pair_list": str(path)}
    photos = replace(finder, face="main", default_crop=True).photos(paths, for_patches=True)
    people = {photo.parent.name for photo in paths}
    return Benchmark(path.name, photos, listed.pairs, facts, listed.names, people=people)


def bin_benchmark(path: Path) -> Benchmark:
    images, pairs = bin_file.read_bin(path)
    names = [f"{path.name}, image {n + 1}" for n in range(len(images))]
    finder, template = FaceFinder(), TEMPLATES[bin_file.TEMPLATE]
    photos = [
        Photo(*named, finder, warp_from=template) for named in zip(images, names, strict=True)
    ]
    facts = {"protocol": "InsightFace's: ten consecutive folds", "pair_list": str(path)}
    return Benchmark(path.name, photos, pairs, facts, names)


def held_out_benchmark(aligned_set: AlignedSet, faces: Sequence[StoredFace]) -> Benchmark:
    """Of faces that the set kept out of training."""
    people = np.array([face.person for face in faces])
    pairs = sample_pairs(people)
    used, index = np.unique([pairs.first, pairs.second], return_inverse=True)
    return Benchmark(
        f"{len(set(people))} people it has not seen in training",
        stored_photos(aligned_set, [faces[n] for n in used]),
        replace(pairs, first=index[0], second=index[1]),
        {"protocol": "balanced pairs, in folds that share no person"},
        people=set(people.tolist()),
    )


def _published(paths: Sequence[Path], finder: FaceFinder) -> list[Photo]:
    """A published benchmark's photos are upright, with their subject in the middle."""
    finder = replace(finder, face="central", default_crop=True, upright=True)
    return finder.photos(paths, for_patches=True)
