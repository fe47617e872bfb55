"""`prepare` on all cores, beside a plain loop that writes the same PNG files."""

from functools import partial
from pathlib import Path

import cv2

import patchface
from benchmarks.bench import Bench, seconds
from benchmarks.pages import Table
from benchmarks.phone_photos import portraits
from benchmarks.plain import PlainAligner
from patchface.faces.alignment import TEMPLATES

_PHOTOS, _PHONE_PHOTOS = 2000, 200


def tables(bench: Bench) -> list[Table]:
    rows = [["Photos a second", "Template", "A plain OpenCV loop", "`prepare`"]]
    small, phone = bench.lfw.paths[:_PHOTOS], bench.scratch / "phone"
    for title, source, photos in (
        (f"{_PHOTOS:,} of LFW", bench.photo_list(_PHOTOS), small),
        (f"{_PHONE_PHOTOS} of 12 megapixels", phone, portraits(small[:_PHONE_PHOTOS], phone)),
    ):
        for name in ("seeta-256", "cascade-125x160"):
            out, count = bench.scratch / title / name, len(photos)
            plain = seconds(partial(_plain_loop, photos, name, out / "plain"))
            ours = seconds(partial(patchface.prepare, source, out / "ours", template=name))
            cells = f"{count / plain:.0f}", f"{count / ours:.0f} ({plain / ours:.1f}×)"
            rows.append([title, name, *cells])
    return [rows]


def _plain_loop(photos: list[Path], template: str, out: Path) -> None:
    aligner = PlainAligner(TEMPLATES[template])
    for photo in photos:
        (folder := out / photo.parent.name).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / f"{photo.stem}.png"), aligner(photo))
