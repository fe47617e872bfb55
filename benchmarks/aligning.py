"""`prepare` on all cores, beside a plain loop that writes the same PNG files."""

from functools import partial

import cv2

import patchface
from benchmarks.bench import Bench, seconds
from benchmarks.pages import Table
from benchmarks.plain import PlainAligner
from patchface.faces.alignment import TEMPLATES

_PHOTOS = 2000


def tables(bench: Bench) -> list[Table]:
    rows = [[f"Photos a second, of {_PHOTOS:,}", "A plain OpenCV loop", "`prepare`"]]
    source = bench.photo_list(_PHOTOS)
    for name in ("seeta-256", "cascade-125x160"):
        plain = seconds(partial(_plain_loop, bench, name))
        ours = seconds(partial(patchface.prepare, source, bench.scratch / name, template=name))
        rows.append([name, f"{_PHOTOS / plain:.0f}", f"{_PHOTOS / ours:.0f} ({plain / ours:.1f}×)"])
    return [rows]


def _plain_loop(bench: Bench, template: str) -> None:
    aligner = PlainAligner(TEMPLATES[template])
    for photo in bench.lfw.paths[:_PHOTOS]:
        (folder := bench.scratch / "plain" / template / photo.parent.name).mkdir(
            parents=True, exist_ok=True
        )
        cv2.imwrite(str(folder / f"{photo.stem}.png"), aligner(photo))
