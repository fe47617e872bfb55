"""Which experiments run, and at what size."""

from dataclasses import dataclass, replace

from patchface.faces.patches import CANDIDATES
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.gen.architectures import PATCHES
from patchface.gen.settings import Settings
from patchface.training import cascade_run

PARTS = ("alex", "res", "cascade")


@dataclass(frozen=True)
class Scope:
    patch_settings: Settings
    cascade_settings: Settings
    parts: tuple[str, ...] = PARTS
    most_patches: int = len(PATCHES)
    shortlist: int = len(PATCHES)
    """How many joint nets are trained to choose each further patch."""
    candidates: int = len(CANDIDATES)
    keep: int = cascade_run.KEPT

    def __post_init__(self) -> None:
        if not self.parts or set(self.parts) - set(PARTS):
            raise InputError(f"{argument('only')} takes any of: {', '.join(PARTS)}.")
        if not (2 <= self.most_patches <= len(PATCHES) and self.shortlist >= 1):
            raise InputError(
                f"{argument('most_patches')} is from 2 to {len(PATCHES)}, and "
                f"{argument('shortlist')} from 1."
            )
        cascade_run.check_counts(self.candidates, self.keep)

    @property
    def families(self) -> list[str]:
        return [part for part in PARTS[:2] if part in self.parts]

    def with_patches(self, numbers: list[int]) -> Settings:
        return replace(self.patch_settings, patches=tuple(PATCHES[n] for n in sorted(numbers)))
