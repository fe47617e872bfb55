"""What an engine reports. Caffe's log is parsed into these, and PyTorch's is printed from them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

STARTED = "Starting Optimization"

_LOSS = re.compile(r"\] Iteration (\d+)(?: \((.*)\))?, loss = (\S+)")
_TESTING = re.compile(r"\] Iteration (\d+), Testing net \(#(\d+)")
_OUTPUT = re.compile(r"\] +(Train|Test) net output #(\d+): (.+?) = (\S+)(?: \(\* (\S+) =)?")
_SAVING = re.compile(r"\] Snapshotting solver state to binary proto file (.*)")


@dataclass(frozen=True)
class Event:
    """As text, it is in Caffe's wording."""

    line: str = field(default="", kw_only=True)
    """The whole line, if it was read from a log."""


@dataclass(frozen=True)
class Message(Event):
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Started(Event):
    def __str__(self) -> str:
        return STARTED


@dataclass(frozen=True)
class Loss(Event):
    """The total, of the weights that the snapshot of this iteration holds."""

    iteration: int
    value: float
    pace: str = ""

    def __str__(self) -> str:
        pace = f" ({self.pace})" if self.pace else ""
        return f"Iteration {self.iteration}{pace}, loss = {self.value:.6g}"


@dataclass(frozen=True)
class Testing(Event):
    iteration: int
    net: int

    def __str__(self) -> str:
        return f"Iteration {self.iteration}, Testing net (#{self.net})"


@dataclass(frozen=True)
class Output(Event):
    """A top of the net that the last Loss or Testing was about."""

    phase: str
    index: int
    name: str
    value: float
    loss_weight: float = 0

    def __str__(self) -> str:
        text = f"    {self.phase} net output #{self.index}: {self.name} = {self.value:.6g}"
        if self.loss_weight:
            text += f" (* {self.loss_weight:.6g} = {self.loss_weight * self.value:.6g} loss)"
        return text


@dataclass(frozen=True)
class Saving(Event):
    """Caffe says this before it writes, so the snapshot is whole only at the next event."""

    state: Path

    def __str__(self) -> str:
        return f"Snapshotting solver state to binary proto file {self.state}"


type Report = Callable[[Event], None]


def parse_event(line: str) -> Event:
    if match := _LOSS.search(line):
        return Loss(int(match[1]), _number(match[3]), match[2] or "", line=line)
    if match := _TESTING.search(line):
        return Testing(int(match[1]), int(match[2]), line=line)
    if match := _OUTPUT.search(line):
        value, weight = _number(match[4]), _number(match[5] or "0")
        return Output(match[1], int(match[2]), match[3], value, weight, line=line)
    if match := _SAVING.search(line):
        return Saving(Path(match[1]), line=line)
    return Started(line=line) if line.endswith(STARTED) else Message(line, line=line)


def _number(text: str) -> float:
    """A killed run can leave half of a number at the end of its log."""
    try:
        return float(text)
    except ValueError:
        return 0.0
