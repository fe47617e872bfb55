"""Calibrating a tuned model as its original was, as far as the held-out people allow."""

from dataclasses import dataclass
from pathlib import Path

from patchface.eval.scoring.calibration import finest_rate
from patchface.eval.scoring.diagnosis import IndistinctError
from patchface.eval.scoring.fitting import PLAIN, ScorerSettings
from patchface.eval.scoring.guard_fitting import FEW_PEOPLE
from patchface.faces.datasets.aligned_set import AlignedSet, StoredFace, split_people
from patchface.faces.labelled import LabelledPhotos
from patchface.files.naming import command
from patchface.model.model import Model
from patchface.training.calibrating import calibrated
from patchface.training.net_run import RunContext

_LOOSEST_RATE = 0.05
"""Past this, the default threshold is likely to be the stricter one."""


@dataclass(frozen=True)
class Recalibration:
    people: LabelledPhotos
    compared: list[StoredFace]
    """The faces on which the models may be compared afterwards."""
    scorer: ScorerSettings
    far: float | None
    mirror: bool | None
    notes: list[str]
    """What a report must say."""

    @classmethod
    def like(cls, original: Model, faces: AlignedSet) -> Recalibration:
        name = original.scorers[0].scorer.name if original.scorers else "cosine"
        fitting = compared = faces.held_out()
        notes = []
        # A scorer that learns would flatter its own people, so it needs others to be compared on.
        if name not in PLAIN and faces.held_out_people >= 2 * FEW_PEOPLE:
            fitting, compared = split_people(fitting, faces.held_out_people // 2)
        elif name not in PLAIN:
            notes.append(f"Too few people are held out to fit {name}: the tuned model has cosine.")
            name = "cosine"
        people, scorer = LabelledPhotos.stored(faces, fitting), ScorerSettings(name)
        far = original.calibration.get("false_accept_rate")
        if far and far < (finest := finest_rate(people.distinct().people, scorer)):
            notes.append(
                f"The original was calibrated for a false-accept rate of {far:g}, and the held-out "
                f"people can set none under {finest:.2g}. Give {command('calibrate')} more people."
            )
            far = finest if finest < _LOOSEST_RATE else None
        mirror = original.mirror if original.scorers else None
        return cls(people, compared, scorer, far, mirror, notes)

    def apply(self, context: RunContext, model: Model, folder: Path, role: str) -> Model:
        """The model, calibrated into `folder`; or as it was, if it cannot tell the people apart."""
        try:
            return calibrated(
                context,
                folder,
                model.stages,
                self.people,
                self.scorer,
                far=self.far,
                mirror=self.mirror,
                is_own=role == "tuned",
            )
        except IndistinctError as error:
            self.notes.append(f"Of the {role} model: {error}")
            return model
