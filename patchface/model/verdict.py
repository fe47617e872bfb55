"""The answer to whether two faces are one person's."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Verdict:
    """True in an `if` only for the same person."""

    outcome: Literal["same", "different", "unsure"]
    score: float
    threshold: float
    stage: int
    """The stage that decided, from 1."""
    reason: str | None = None
    """Why it is unsure."""

    @property
    def same(self) -> bool:
        return self.outcome == "same"

    def __bool__(self) -> bool:
        return self.same

    def __str__(self) -> str:
        side = "below" if self.outcome == "different" else "at or above"
        comparison = f"{self.score:.4g} is {side} {self.threshold:.4g}"
        line = f"{self.outcome}: the score {comparison} (stage {self.stage})"
        return f"{line}. {self.reason}" if self.reason else line
