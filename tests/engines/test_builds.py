"""The choice of PyTorch's build, and its installation, on made-up cards."""

import ast
import os
import shlex
import shutil
import subprocess
import sys
from importlib import metadata
from types import SimpleNamespace
from unittest import mock

import pytest

from patchface.engines import cards
from patchface.engines.cards import Card, find_cards
from patchface.engines.torch import builds, install
from patchface.engines.torch.builds import BUILDS, RELEASE, advice, choose
from patchface.files.errors import InputError

from support import ROOT

CAPABILITIES = {
    "K80": (3, 7),
    "Maxwell Titan": (5, 2),
    "Pascal Titan": (6, 1),
    "V100": (7, 0),
    "T4": (7, 5),
    "Orin": (8, 7),
    "4090": (8, 9),
    "H100": (9, 0),
    "Thor": (11, 0),
    "5090": (12, 0),
}
X86, ARM, WINDOWS = "Linux x86_64", "Linux aarch64", "Windows AMD64"
CPU, CU126, CU129, CU132 = f"{RELEASE}+cpu", "2.14.1+cu126", "2.13.0+cu129", f"{RELEASE}+cu132"
FROM_CU126 = [f"torch=={CU126}", "--extra-index-url", "https://download.pytorch.org/whl/cu126"]


def made_up(names, driver):
    return [Card(x, CAPABILITIES[x], 12.0, (driver, 57, 2)) for x in names.split(", ") if x]


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    """Its `pip` fills with the commands that pip was given."""
    state = SimpleNamespace(platform=X86, cards=[], torch=None, pip=[], offline=False)
    state.python = SimpleNamespace(executable="/my env/python")

    def pip(*arguments):
        if state.offline:
            raise subprocess.CalledProcessError(1, arguments[0])
        state.pip.append(list(arguments))

    monkeypatch.setattr(builds, "_platform", lambda: state.platform)
    monkeypatch.setattr(builds, "sys", state.python)
    monkeypatch.setattr(install, "_pip", pip)
    monkeypatch.setattr(install, "TemporaryDirectory", mock.MagicMock())
    for module in (builds, install):
        monkeypatch.setattr(module, "find_cards", lambda: state.cards)
        monkeypatch.setattr(module, "installed_version", lambda: state.torch)
    names = ["numpy", "torch", "nvidia_cudnn_cu13", "cuda-toolkit"]
    packages = [SimpleNamespace(name=name) for name in names]
    monkeypatch.setattr(install, "metadata", SimpleNamespace(distributions=lambda: packages))
    return state


@pytest.fixture
def smi(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    return tmp_path / "nvidia-smi"


def test_cards_are_read_from_nvidia_smi(smi):
    script(smi, "echo 'TITAN X, 12288, 535.183.01, 5.2'; echo 'GB10, [N/A], 580.95, 12.1'")
    assert find_cards() == [
        Card("TITAN X", (5, 2), 12.884901888, (535, 183, 1)),
        Card("GB10", (12, 1), 0, (580, 95)),
    ]


@pytest.mark.parametrize("body", [None, "echo 'It has failed.'; exit 9", "echo 'a, b, c, d'"])
def test_there_are_no_cards_without_a_working_driver(smi, body):
    if body:
        script(smi, body)
    assert find_cards() == []


def test_an_old_drivers_library_gives_the_capability(smi, monkeypatch):
    def capability(card, major, minor):
        major[0], minor[0] = 6, 1
        return 0

    script(smi, "case $1 in *compute_cap*) exit 2;; esac; echo 'TITAN X, 12196, 470.256.02'")
    nvml = mock.Mock(nvmlDeviceGetCudaComputeCapability=capability)
    nvml.nvmlInit_v2.return_value = nvml.nvmlDeviceGetHandleByIndex_v2.return_value = 0
    monkeypatch.setattr(cards.ctypes, "CDLL", lambda name: nvml)
    assert [(card.capability, card.driver) for card in find_cards()] == [((6, 1), (470, 256, 2))]
    nvml.nvmlInit_v2.return_value = 9
    assert find_cards() == []


@pytest.mark.parametrize(
    ("platform", "names", "driver", "version"),
    [
        (X86, "Maxwell Titan", 580, CU126),
        (X86, "Pascal Titan", 525, CU126),
        (X86, "Maxwell Titan", 520, None),
        (X86, "K80", 470, None),
        (X86, "V100", 580, CU126),
        (X86, "T4", 580, RELEASE),
        (X86, "4090", 575, CU126),
        (X86, "5090", 570, CU129),
        (X86, "5090", 595, RELEASE),
        (X86, "4090, Pascal Titan", 580, CU126),
        (X86, "4090, 5090", 575, CU129),
        (X86, "Pascal Titan, Pascal Titan, 5090", 580, RELEASE),
        (X86, "K80, T4", 535, CU126),
        (X86, "", 580, None),
        (ARM, "H100", 580, RELEASE),
        (ARM, "H100", 550, CU126),
        (ARM, "Thor", 580, RELEASE),
        (ARM, "Orin", 540, None),
        (ARM, "T4", 580, None),
        (WINDOWS, "4090", 581, CU132),
        (WINDOWS, "Maxwell Titan", 581, CU126),
        (WINDOWS, "5090", 576, None),
        ("Darwin x86_64", "Pascal Titan", 580, None),
    ],
)
def test_the_build_suits_the_cards_and_driver(machine, platform, names, driver, version):
    machine.platform = platform
    build = choose(made_up(names, driver))
    assert (build and build.version) == version


@pytest.mark.parametrize(
    ("names", "installed", "version"),
    [
        ("4090", CU132, CU132),
        ("4090", CPU, RELEASE),
        ("4090", CU126, RELEASE),
        ("4090, Pascal Titan", RELEASE, CU126),
        ("5090, Pascal Titan", CU126, CU126),
        ("5090", CU126, RELEASE),
    ],
)
def test_an_installed_build_stays_unless_another_is_better(names, installed, version):
    assert choose(made_up(names, 580), installed).version == version


def test_the_table_is_that_of_the_pinned_release():
    if metadata.version("torch").partition("+")[0] != RELEASE:
        pytest.skip("another release of PyTorch is installed")
    # Importing PyTorch for one table would take seconds.
    source = metadata.distribution("torch").locate_file("torch/cuda/__init__.py").read_text()
    table = source.partition("\nPYTORCH_RELEASES_CODE_CC")[2].partition(" = ")[2]
    theirs = ast.literal_eval(table.partition("\n\n")[0])
    listed = [build for build in BUILDS if build.cuda != (12, 9)]  # which 2.13 was the last to list
    for build in listed:
        ours = {x.split()[1]: set(build.architectures[x]) for x in (X86, ARM)}
        assert theirs["{}.{}".format(*build.cuda)] == ours


def test_advice_gives_a_command_that_can_be_pasted(machine):
    machine.cards, machine.torch = made_up("Maxwell Titan, Maxwell Titan", 535), RELEASE
    start, command = advice().split(": ")
    assert start == "For Maxwell Titan, run"
    assert shlex.split(command) == ["/my env/python", "-m", "pip", "install", *FROM_CU126]


@pytest.mark.parametrize(
    ("names", "driver", "installed", "words"),
    [
        ("", 580, RELEASE, "No NVIDIA card"),
        ("K80", 470, RELEASE, "K80, which has compute capability 3.7."),
        ("T4", 440, RELEASE, "440 is too old for PyTorch on T4. Update it to 525 or later."),
        ("T4", 580, CPU, f"pip install torch==={RELEASE}"),
        ("T4", 580, RELEASE, "CUDA_VISIBLE_DEVICES"),
        ("5090, Pascal Titan", 580, RELEASE, "For Pascal Titan, run"),
        ("5090, Pascal Titan", 580, CPU, "For Pascal Titan, run"),
    ],
)
def test_advice_names_the_cause(machine, names, driver, installed, words):
    machine.cards, machine.torch = made_up(names, driver), installed
    assert words in advice()


@pytest.mark.parametrize("installed", [RELEASE, CPU, "2.12.0+cu126"])
def test_an_unsuitable_build_goes_with_its_libraries_after_the_download(machine, installed):
    machine.cards, machine.torch = made_up("Maxwell Titan", 535), installed
    assert install.install_for_cards(needs_gpu=True) == "2.14.1"
    download, removal, installation = machine.pip
    assert download[3:] == FROM_CU126
    assert removal == ["uninstall", "--yes", "cuda-toolkit", "nvidia_cudnn_cu13", "torch"]
    assert installation == ["install", "--no-index", "--find-links", download[2], FROM_CU126[0]]


@pytest.mark.parametrize(
    ("names", "driver", "installed", "asked", "release"),
    [
        ("", 580, None, True, RELEASE),
        ("K80", 470, None, False, RELEASE),
        ("Orin", 540, f"{RELEASE}+mine", True, RELEASE),
        ("Maxwell Titan", 535, CU126, True, "2.14.1"),
        ("Maxwell Titan", 535, CPU, False, RELEASE),
        ("Maxwell Titan", 535, CU126, False, "2.14.1"),
    ],
)
def test_pip_is_not_run_for_nothing(machine, names, driver, installed, asked, release):
    machine.cards, machine.torch = made_up(names, driver), installed
    assert (install.install_for_cards(asked), machine.pip) == (release, [])


@pytest.mark.parametrize(("name", "words"), [("K80", "capability 3.7"), ("T4", "whl/cu126")])
def test_a_build_that_cannot_be_had_stops_only_a_run_on_the_card(machine, name, words):
    machine.cards, machine.offline = made_up(name, 535), True
    assert install.install_for_cards(needs_gpu=False) == RELEASE
    with pytest.raises(InputError, match=words):
        install.install_for_cards(needs_gpu=True)


def test_the_installer_prints_only_the_release(smi):
    command = [sys.executable, "-m", "patchface.engines.torch.install", "--gpu"]
    assert subprocess.check_output(command, text=True) == f"{RELEASE}\n"


def test_make_looks_at_the_cards_only_when_they_are_asked_for(tmp_path):
    def make(*arguments):
        log.write_text("")
        options = {"cwd": tmp_path, "env": {"PATH": os.environ["PATH"]}, "check": True}
        subprocess.run(
            ["make", "-s", "ARCHITECTURES=joint-res", "PYTHON=.venv/bin/python", *arguments],
            **options,
        )
        return [line for line in log.read_text().splitlines() if "install" in line]

    log, torch = tmp_path / "log", tmp_path / ".venv/lib/python/site-packages/torch-1.dist-info"
    for folder in (torch, tmp_path / ".venv/bin", tmp_path / "engines/torch"):
        folder.mkdir(parents=True)
    for name in (
        "Makefile",
        "pyproject.toml",
        "constraints.txt",
        "engines/torch/builds.py",
        ".python-version",
    ):
        shutil.copy2(ROOT / name, tmp_path / name)
    for name in ("python", "pip", "patchface", "pytest"):
        script(tmp_path / ".venv/bin" / name, 'echo "$@" >> log; echo 2.7.1')

    look, train = "-m patchface.engines.torch.install --gpu", ("joint-res", "ENGINE=torch")
    _, first, _, extra, _ = make("gpu-check")
    assert first == look
    assert extra.endswith("--editable .[torch] torch==2.7.1")
    assert "torch==" not in (ROOT / "constraints.txt").read_text()
    assert make("gpu-check") == make(*train, "GPU=0") == make(*train, "ARGS=--gpu 0") == [look]
    assert make(*train) == []
    torch.rmdir()
    assert make(*train)[-1] == extra
