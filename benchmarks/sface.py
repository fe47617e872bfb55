"""`make sface-calibration DATA=people`: write the calibration that ships for SFace."""

import logging
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from patchface.calibration import int8
from patchface.calibration.calibrate import fit
from patchface.calibration.people import unseen_people
from patchface.eval.scoring.fitting import ScorerSettings
from patchface.faces.reader import FaceFinder
from patchface.inference.runtime import Runtime
from patchface.model.model import Model
from patchface.model.published import CALIBRATION, write_calibration, write_network


def main(
    data: Annotated[Path, typer.Option(help="A folder per person, or a list. Not LFW.")],
) -> None:
    """Fit SFace's int8 ranges, and its threshold and guard in fp32 and in int8."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("patchface").setLevel(logging.INFO)
    people, cosine = unseen_people(data, FaceFinder(), all_people=True), ScorerSettings("cosine")
    with tempfile.TemporaryDirectory() as scratch:
        exact = write_network(Path(scratch)).calibrated_at("fp32")
        faces = int8.divided(people, exact.preprocessing.template)
        rounded, ranges = int8.quantised(exact, *faces, Runtime())
        bare = [
            Model(x.folder, ((x,),), Runtime(precision=str(x.precision))) for x in (exact, rounded)
        ]
        write_calibration([fit(x, people, cosine, keep_precision=True) for x in bare], ranges)
    print(f"{CALIBRATION}: {CALIBRATION.stat().st_size / 1e3:.0f} kB")


typer.run(main)
