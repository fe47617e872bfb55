"""Run folders of format 1, in which each net has a record of its own settings and nothing else."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from patchface.files.text import read_manifest, read_text
from patchface.gen.paths import fingerprint
from patchface.gen.settings import Settings
from patchface.inference.network import MANIFEST

_NETS = ("run.json", "nets/*/run.json", "cascade/nets/*/run.json")


def steps_of_format_1(root: Path) -> dict[str, dict[str, Any]]:
    """Each net's solvers, and the stages that have a model. Later steps are quickly done again."""
    steps: dict[str, dict[str, Any]] = {}
    for path in (x for pattern in _NETS for x in root.glob(pattern)):
        fields, net = read_manifest(path, 1, dict), path.parent
        if fields.pop("places", None) is None:  # no net was set up here
            continue
        del fields["format"]
        name = net.relative_to(root)
        steps[(name / "solvers").as_posix()] = asdict(Settings()) | {"teacher": None} | fields
        prefixes = [x for x in ("", "finetune_") if (net / f"solvers/{x}solver.prototxt").exists()]
        for count, prefix in enumerate(prefixes, 1):
            model = Path("model" if count == len(prefixes) else "softmax-model", MANIFEST)
            if (net / model).exists() and not _was_lengthened(net / "solvers", prefix):
                inputs = {
                    "solvers": fingerprint(net / "solvers", prefixes[:count]),
                    "snapshot": None,
                }
                steps[(name / model).as_posix()] = inputs
    return steps


def _was_lengthened(solvers: Path, prefix: str) -> bool:
    """Whether a stage's snapshots end before its solver does."""
    last = re.findall(
        r"(?m)^\s*max_iter\s*:\s*(\d+)", read_text(solvers / f"{prefix}solver.prototxt")
    )
    own = [
        x.name
        for x in solvers.glob("snapshots/*.solverstate")
        if x.name.startswith("centre") == bool(prefix)
    ]
    return bool(own and last) and not any(x.endswith(f"_iter_{last[0]}.solverstate") for x in own)
