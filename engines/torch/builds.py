"""PyTorch's builds, and which of them run on which cards. PyTorch need not be installed."""

import platform
import shlex
import subprocess
import sys
from dataclasses import dataclass
from importlib import metadata

from patchface.engines.cards import Card, find_cards

# What the Makefile installs. Another release needs the table below checked against its own
# PYTORCH_RELEASES_CODE_CC, in torch/cuda/__init__.py.
RELEASE = "2.16.0"

_X86, _ARM, _WINDOWS = "Linux x86_64", "Linux aarch64", "Windows AMD64"
# By NVIDIA's minor version compatibility, only CUDA's major version matters.
_LEAST_DRIVER = {12: (525,), 13: (580,)}
# These Jetsons do not run the code of the cards that share their major version.
_JETSONS = {(5, 3), (6, 2), (7, 2), (8, 7), (10, 1)}


@dataclass(frozen=True)
class Build:
    release: str
    cuda: tuple[int, int]
    architectures: dict[str, tuple[int, ...]]  # for each platform; 86 is sm_86
    default: bool = False  # whether pip's default index has it

    @property
    def version(self) -> str:
        return self.release if self.default else f"{self.release}+{self._tag}"

    @property
    def index(self) -> str | None:
        return None if self.default else f"https://download.pytorch.org/whl/{self._tag}"

    @property
    def least_driver(self) -> tuple[int, ...]:
        return _LEAST_DRIVER[self.cuda[0]]

    @property
    def requirement(self) -> str:
        # With two signs, a bare release would also match any other build of it, such as +cpu.
        return f"torch==={self.version}" if self.default else f"torch=={self.version}"

    @property
    def pip_arguments(self) -> list[str]:
        if self.index:
            return [self.requirement, "--extra-index-url", self.index]
        return [self.requirement]

    @property
    def _tag(self) -> str:
        return f"cu{self.cuda[0]}{self.cuda[1]}"

    def has_code_for(self, card: Card) -> bool:
        major, minor = card.capability
        return card.capability not in _JETSONS and any(
            code // 10 == major and code % 10 <= minor
            for code in self.architectures.get(_platform(), ())
        )

    def runs_on(self, card: Card) -> bool:
        return self.has_code_for(card) and card.driver >= self.least_driver


_FROM_MAXWELL = (50, 60, 70, 75, 80, 86, 90)
_FROM_TURING = (75, 80, 86, 90, 100, 120)
_CUDA_13 = {_X86: _FROM_TURING, _ARM: (80, 90, 100, 110, 120)}

# The first that runs is installed.
BUILDS = (
    Build(RELEASE, (13, 2), _CUDA_13, default=True),  # on Windows it is for the CPU alone
    Build(RELEASE, (13, 2), {**_CUDA_13, _WINDOWS: _FROM_TURING}),
    # The last releases for each of these. Only the first runs on a Titan X.
    Build("2.14.1", (12, 6), {_X86: _FROM_MAXWELL, _ARM: (80, 90), _WINDOWS: _FROM_MAXWELL}),
    Build("2.13.0", (12, 9), {_X86: _FROM_TURING, _ARM: (80, 90, 100, 120)}),
)


def choose(cards: list[Card], installed: str | None = None) -> Build | None:
    """The build for these cards, or None if no build runs on any of them.

    Where none runs on them all, the newest card wins, since CUDA usually numbers it 0. The
    `installed` version stays unless another build loses no card, and adds one or is newer.
    """
    cards = sorted(cards, key=lambda card: card.capability, reverse=True)
    best = max(BUILDS, key=lambda build: [build.runs_on(card) for card in cards])
    if not _served(best, cards):
        return None
    for build in (x for x in BUILDS if x.version == installed):
        served = _served(build, cards)
        is_outdated = served == _served(best, cards) and build.release != best.release
        if not (is_outdated or any(served < _served(other, cards) for other in BUILDS)):
            return build
    return best


def installed_version() -> str | None:
    try:
        return metadata.version("torch")
    except metadata.PackageNotFoundError:
        return None


def advice() -> str:
    """What to do when PyTorch sees no GPU, or cannot run on one."""
    cards, installed = find_cards(), installed_version()
    if not cards:
        return "No NVIDIA card with a working driver was found: nvidia-smi lists none."
    build = choose(cards, installed)
    if build is None:
        return advice_for(cards)
    left_out = [card for card in cards if not build.runs_on(card)]
    if build.version != installed:
        sentences = [_command(build, cards), advice_for(left_out)]
        return "\n".join(filter(None, sentences))
    return advice_for(left_out) or (
        f"This build suits {_names(cards)}, so check CUDA_VISIBLE_DEVICES and the driver."
    )


def advice_for(cards: list[Card]) -> str:
    """For each kind of card, a line with the command that installs its build, or why none runs."""
    lines = []
    for card in cards:
        build = choose([card])
        lines.append(_command(build, [card]) if build else _obstacle(card))
    return "\n".join(dict.fromkeys(lines))


def _command(build: Build, cards: list[Card]) -> str:
    join = subprocess.list2cmdline if _platform() == _WINDOWS else shlex.join
    command = join([sys.executable, "-m", "pip", "install", *build.pip_arguments])
    return f"For {_names([card for card in cards if build.runs_on(card)])}, run: {command}"


def _obstacle(card: Card) -> str:
    builds = [build for build in BUILDS if build.has_code_for(card)]
    if not builds:
        return (
            f"No build of PyTorch that patchface can install on {_platform()} runs on "
            f"{card.name}, which has compute capability {_dotted(card.capability)}."
        )
    driver = min(build.least_driver for build in builds)
    return (
        f"NVIDIA driver {card.driver[0]} is too old for PyTorch on {card.name}. "
        f"Update it to {_dotted(driver)} or later."
    )


def _served(build: Build, cards: list[Card]) -> set[Card]:
    return {card for card in cards if build.runs_on(card)}


def _platform() -> str:
    return f"{platform.system()} {platform.machine()}"


def _names(cards: list[Card]) -> str:
    return " and ".join(dict.fromkeys(card.name for card in cards))


def _dotted(numbers: tuple[int, ...]) -> str:
    return ".".join(map(str, numbers))
