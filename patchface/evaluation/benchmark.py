"""A benchmark: photos and pairs of them. It knows no model."""

import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import numpy as np

from patchface.eval.datasets import lfw, ytf
from patchface.eval.metrics import best_threshold
from patchface.eval.pairs import Pairs, sample_pairs
from patchface.eval.protocol import Outcome, Scoring, cross_validate
from patchface.eval.scoring.fitting import ScorerSettings, scoring
from patchface.eval.videos import sample_frames
from patchface.faces.datasets.aligned_set import AlignedSet, StoredFace
from patchface.faces.reader import FaceFinder, Photo, stored_photos
from patchface.faces.yunet import NoDetectorError, detector_file
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.paths import located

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
    training: Pairs | None = None
    """Further pairs of `photos`. If there are any, all is learned from them, and not from folds."""

    @property
    def paths(self) -> list[Path]:
        return [photo.source for photo in self.photos if isinstance(photo.source, Path)]

    @property
    def pair_names(self) -> list[tuple[str, str]]:
        names = self.names or ["/".join(path.parts[-2:]) for path in self.paths]
        pairs = zip(self.pairs.first, self.pairs.second, strict=True)
        return [(names[a], names[b]) for a, b in pairs]

    @property
    def all_pairs(self) -> Pairs:
        """`pairs`, and then any for `training`."""
        if self.training is None:
            return self.pairs
        columns = zip(astuple(self.pairs), astuple(self.training), strict=True)
        return Pairs(*map(np.concatenate, columns))

    def outcome(self, scores: np.ndarray) -> Outcome:
        """Fixed scores under the protocol, which chooses each fold's threshold on the others.

        If there are scores for `all_pairs`, it chooses the one threshold on those for `training`.
        """
        if len(scores) > len(self.pairs.same):
            return self._learning_from_training(lambda _: scores)
        return cross_validate(lambda _: scores, self.pairs.same, self.pairs.fold)

    def fitted(self, settings: ScorerSettings, features: np.ndarray, widths: list[int]) -> Outcome:
        fit = scoring(settings, features, widths, self.all_pairs)
        if self.training is not None:
            return self._learning_from_training(fit)
        return cross_validate(fit, self.pairs.same, self.pairs.fold)

    def _learning_from_training(self, fit: Scoring) -> Outcome:
        same, tested = self.all_pairs.same, len(self.pairs.same)
        trains = np.arange(len(same)) >= tested
        scores = fit(trains)
        threshold = best_threshold(scores[trains & same], scores[trains & ~same])
        thresholds = np.full(tested, threshold)
        return Outcome(self.pairs.fold, self.pairs.same, scores[:tested], thresholds)


def lfw_benchmark(images: StrPath | None, pairs: StrPath | None, finder: FaceFinder) -> Benchmark:
    folder = lfw_folder(images)
    file = Path(pairs) if pairs else lfw.find_pairs_file(folder)
    listed = lfw.read_pairs(file)
    paths = lfw.find_photos(folder, listed.names)
    finder = lfw_finder(folder, finder)
    title = "LFW View 2" if lfw.is_view_2(listed) else file.name
    protocol = "restricted, with labelled outside data: no name in LFW is used for fitting"
    facts = {"protocol": protocol, "images": str(folder)}
    photos, people = published_photos(paths, finder), {path.parent.name for path in paths}
    benchmark = Benchmark(title, photos, listed.pairs, facts, people=people)
    training = lfw.training_file(file)
    return _trained_on(training, benchmark, folder, finder) if training else benchmark


def lfw_folder(images: StrPath | None) -> Path:
    folder = Path(images) if images else lfw.download_lfw()
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the one that holds LFW's photos.")
    return folder


def lfw_finder(folder: Path, finder: FaceFinder) -> FaceFinder:
    """If the detector cannot be had, the published landmarks beside the photos serve."""
    published = lfw.find_beside(folder, _LFW_LANDMARKS)
    if published and not (finder.landmarks or finder.aligned):
        try:
            detector_file(finder.detector)
        except NoDetectorError:
            log.warning("The detector could not be downloaded, so %s gives landmarks.", published)
            finder = replace(finder, landmarks=published)
    return finder


def _trained_on(file: Path, benchmark: Benchmark, folder: Path, finder: FaceFinder) -> Benchmark:
    """View 1 learns from its pairs for training, if they and their photos are at hand."""
    listed, paths = lfw.read_pairs(file) if file.is_file() else None, []
    with suppress(InputError):
        paths = lfw.find_photos(folder, listed.names) if listed else []
    if not (listed and paths):
        note = (
            f"This is not View 1's protocol, since {file.name} or some of its photos are missing. "
            "Each tenth of the pairs was judged by what the others teach."
        )
        return replace(benchmark, notes=[note])
    paths, tested = [*benchmark.paths, *paths], len(benchmark.photos)
    pairs = listed.pairs
    return replace(
        benchmark,
        title="LFW View 1",
        photos=published_photos(paths, finder),
        facts={**benchmark.facts, "training_pairs": str(file)},
        training=replace(pairs, first=pairs.first + tested, second=pairs.second + tested),
    )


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
    paths = [located(root, listed.names[video]) / files[video][frame] for video, frame in sampled]
    photos, boxes = published_photos(paths, finder), ytf.read_boxes(root, paths)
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


def published_photos(paths: Sequence[Path], finder: FaceFinder) -> list[Photo]:
    """A published benchmark's photos are upright, with their subject in the middle."""
    finder = replace(finder, face="central", default_crop=True, upright=True)
    return finder.photos(paths, for_patches=True)
