"""A benchmark: photos, pairs of them, and how to find their faces. It knows no model."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from patchface.cascade import Cascade
from patchface.eval import bin_file, lfw, ytf
from patchface.eval.fitting import Method, scoring
from patchface.eval.pair_file import read_pair_file
from patchface.eval.pairs import Pairs, sample_pairs
from patchface.eval.protocol import Outcome, cross_validate
from patchface.eval.videos import sample_frames
from patchface.faces.aligned_set import Face
from patchface.faces.alignment import TEMPLATES
from patchface.faces.detector import NoDetectorError, detector_file
from patchface.faces.images import has_photo_suffix
from patchface.faces.locating import Finding
from patchface.faces.reader import FaceReader
from patchface.files.cache import file_digest
from patchface.files.errors import InputError

log = logging.getLogger(__name__)

_LFW_LANDMARKS = "lfw_landmark.txt"
_MAX_SAMPLES = 10_000


@dataclass(frozen=True)
class Benchmark:
    title: str
    photos: Sequence[Path]
    pairs: Pairs
    finding: Finding
    facts: Mapping[str, object]
    """Its protocol and source, as a report states them."""
    names: Sequence[str] = ()
    """What a report calls each photo, if not by the end of its path."""
    notes: Sequence[str] = ()
    _readers: dict[object, FaceReader] = field(default_factory=dict, init=False)

    def reader(self, model: Cascade, threads: int) -> FaceReader:
        """Kept, so that each face is looked for once however many models are scored."""
        key = frozenset((x.preprocessing.template, not x.preprocessing.patch) for x in model.nets)
        if key not in self._readers:
            self._readers[key] = model.reader(self.photos, self.finding, threads)
        return self._readers[key]

    @property
    def pair_names(self) -> list[tuple[str, str]]:
        names = self.names or ["/".join(photo.parts[-2:]) for photo in self.photos]
        pairs = zip(self.pairs.first, self.pairs.second, strict=True)
        return [(names[a], names[b]) for a, b in pairs]

    def judged(self, scores: np.ndarray) -> Outcome:
        """Fixed scores under the protocol, which chooses each fold's threshold on the others."""
        return cross_validate(lambda _: scores, self.pairs.same, self.pairs.fold)

    def fitted(self, method: Method, columns: Sequence[np.ndarray]) -> Outcome:
        widths = [column.shape[1] for column in columns]
        fit = scoring(method, np.hstack(columns) if columns[1:] else columns[0], widths, self.pairs)
        return cross_validate(fit, self.pairs.same, self.pairs.fold)


def lfw_benchmark(images: Path | None, pairs: Path | None, finding: Finding) -> Benchmark:
    folder = images or lfw.download_lfw()
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the one that holds LFW's photos.")
    pairs = pairs or lfw.find_pairs_file(folder)
    listed = lfw.read_pairs(pairs)
    photos = lfw.find_photos(folder, listed.names)
    finding = replace(finding, choice="central", default_crop=True)
    published = lfw.find_beside(folder, _LFW_LANDMARKS)
    if published and not (finding.landmarks or finding.aligned):
        try:
            detector_file(finding.detector)
        except NoDetectorError:
            log.warning("The detector could not be downloaded, so %s gives landmarks.", published)
            finding = replace(finding, landmarks=published)
    title = "LFW View 2" if file_digest(pairs) == lfw.VIEW_2 else pairs.name
    protocol = "restricted, with labelled outside data: no name in LFW is used for fitting"
    facts = {"protocol": protocol, "images": str(folder)}
    return Benchmark(title, photos, listed.pairs, finding, facts)


def ytf_benchmark(
    frames: Path,
    splits: Path | None,
    finding: Finding,
    protocol: str = "cascade",
    samples: int | None = None,
    seed: int = 0,
) -> Benchmark:
    if protocol not in ytf.PROTOCOLS:
        raise InputError(f"--protocol is {' or '.join(ytf.PROTOCOLS)}, not {protocol!r}.")
    rules, root = ytf.PROTOCOLS[protocol], ytf.frames_root(frames)
    samples = rules.samples if samples is None else samples
    if not (1 <= samples <= _MAX_SAMPLES and seed >= 0):
        raise InputError(f"--samples is from 1 to {_MAX_SAMPLES:,}, and --seed from 0.")
    splits = splits or lfw.find_beside(root, "splits.txt") or lfw.find_beside(frames, "splits.txt")
    if not splits:
        raise InputError(f"No splits.txt is in or beside {frames}. Name it with --splits.")
    listed, corrected = ytf.read_splits(splits, rules.folds)
    files = ytf.list_frames(root, listed.names)
    sampled, pairs = sample_frames(
        listed.names, list(map(len, files)), listed.pairs, samples, seed, crossed=rules.crossed
    )
    photos = [root / listed.names[video] / files[video][frame] for video, frame in sampled]
    boxes = ytf.read_boxes(root, photos)
    sample = "frames a video, each with each" if rules.crossed else "pairs of frames"
    facts = {
        "protocol": f"the {protocol} paper's: the mean score of up to {samples} random {sample}",
        "frames": str(root),
        "seed": seed,
        "labels": "corrected" if corrected else "original",
        "face_boxes": len(boxes),
    }
    finding = replace(finding, choice="central", default_crop=True, boxes=boxes)
    names = [listed.names[video] for video, _ in sampled]
    return Benchmark("YouTube Faces", photos, pairs, finding, facts, names)


def list_benchmark(path: Path, finding: Finding) -> Benchmark:
    listed = read_pair_file(path, has_photo_suffix)
    photos = [path.parent / name for name in listed.names]
    if missing := [photo for photo in photos if not photo.is_file()]:
        raise InputError(
            f"{len(missing):,} photos in {path} are not found, such as {missing[0]}. Paths start "
            "from the list's own folder, and a benchmark drops no pair."
        )
    facts = {"protocol": "each fold is judged by what the others teach", "pair_list": str(path)}
    finding = replace(finding, default_crop=True)
    return Benchmark(path.name, photos, listed.pairs, finding, facts, listed.names)


def bin_benchmark(path: Path, scratch: Path) -> Benchmark:
    """Its images are unpacked into `scratch`."""
    images, pairs = bin_file.read_bin(path)
    photos = [scratch / f"{path.name[:100]}, image {n + 1}" for n in range(len(images))]
    for photo, image in zip(photos, images, strict=True):
        photo.write_bytes(image)
    facts = {"protocol": "InsightFace's: ten consecutive folds", "pair_list": str(path)}
    finding = Finding(realign_from=TEMPLATES[bin_file.TEMPLATE])
    return Benchmark(path.name, photos, pairs, finding, facts, [x.name for x in photos])


def held_out_benchmark(root: Path, faces: Sequence[Face]) -> Benchmark:
    """Of faces that the aligned set at `root` kept out of training."""
    people = np.array([face.person for face in faces])
    pairs = sample_pairs(people)
    used, index = np.unique([pairs.first, pairs.second], return_inverse=True)
    return Benchmark(
        f"{len(set(people))} people it has not seen",
        [root / faces[n].file for n in used],
        replace(pairs, first=index[0], second=index[1]),
        Finding(),
        {"protocol": "balanced pairs, in folds that share no person"},
    )
