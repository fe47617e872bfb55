"""The paths in generated files, which must follow when their folder is copied or moved."""

import json
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from filelock import FileLock

from patchface.files.cache import digest
from patchface.files.text import read_text
from patchface.files.writing import write_file
from patchface.gen.render import SIGNATURE, is_edited, literal, resealed
from patchface.nets.prototxt import MAX_BYTES, parse, quoted
from patchface.nets.schema import NetParameter, SolverParameter

log = logging.getLogger(__name__)

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_PATH_FIELD = re.compile(rf"\b(net|snapshot_prefix|source|root_folder|param_str)\s*:\s*({_STRING})")


def follow_move(solver: Path) -> None:
    """If a generated solver is not in the folder that its paths name, point them at its own."""
    if _written_in(solver) is None:
        return
    with FileLock(solver.parent / ".lock"):  # under torchrun, every process comes here
        if (old := _written_in(solver)) is None:
            return
        new = solver.parent.resolve() if old.is_absolute() else solver.parent
        log.info("%s was written in %s. Its paths now lead to its own files.", solver.parent, old)
        # Whatever encloses the folder under the same names has come along: a run, or a project.
        old_top, new_top = old, new
        while old_top.name and old_top.name == new_top.name:
            old_top, new_top = old_top.parent, new_top.parent
        repoint(solver.parent, {old: new}, {old_top: new_top})


def repoint(
    folder: Path, moves: Mapping[Path, Path], if_present: Mapping[Path, Path] | None = None
) -> None:
    """Change the paths below each of these folders, in the generated files. Edits are kept."""

    def moved(text: str) -> str:
        path = Path(text)
        for old, new in (*moves.items(), *(if_present or {}).items()):
            if path.is_relative_to(old):
                target = new / path.relative_to(old)
                if old in moves or target.exists():
                    return f"{target}/" if text.endswith("/") else str(target)
        return text

    def field(match: re.Match[str]) -> str:
        name, value = match[1], _value(match, folder)
        if name != "param_str":
            return f"{name}: {quoted(moved(value))}"
        file = re.search(rf'"file": ({_STRING})', value)
        if not file:
            return match[0]
        return f"{name}: {literal(value.replace(file[1], json.dumps(moved(json.loads(file[1])))))}"

    # Solvers come last, since they are what shows that a move is not finished.
    for path in sorted(folder.glob("*.prototxt"), key=lambda x: "solver" in x.name):
        if _is_generated(path):
            text = read_text(path, MAX_BYTES)
            changed = _PATH_FIELD.sub(field, text)
            if changed != text:
                write_file(path, changed if is_edited(text) else resealed(changed))


def images_folder(folder: Path) -> Path | None:
    """Where the generated training net reads its images."""
    fields = _PATH_FIELD.finditer(read_text(folder / "train_val.prototxt", MAX_BYTES))
    return next((Path(_value(x, folder)) for x in fields if x[1] == "root_folder"), None)


def fingerprint(folder: Path, stage_prefixes: Sequence[str]) -> str:
    """Of what these stages' files say, wherever they stand and however they are commented."""
    names = [f"{prefix}{name}" for prefix in stage_prefixes for name in ("solver", "train_val")]
    texts = (read_text(folder / f"{name}.prototxt", MAX_BYTES) for name in (*names, "deploy"))
    unplaced = (_PATH_FIELD.sub(lambda x: x[1] + x[2].rpartition("/")[2], text) for text in texts)
    return digest([re.sub("#.*", "", text).split() for text in unplaced])


def _value(field: re.Match[str], origin: Path) -> str:
    return parse(f"name: {field[2]}", NetParameter(), origin).name


def _written_in(solver: Path) -> Path | None:
    """The folder that a generated solver's paths name, if that is another than its own."""
    if not _is_generated(solver):
        return None
    settings = parse(read_text(solver, MAX_BYTES), SolverParameter(), solver, strict=False)
    net, own = Path(settings.net), solver.parent.resolve()
    # A solver that was copied without its net, or that saves into its own folder, is meant so.
    if not (own / net.name).is_file() or Path(settings.snapshot_prefix).resolve().is_relative_to(
        own
    ):
        return None
    # Relative paths are Caffe's: they hold from one working directory, which may not be this one.
    is_own = own.parts[-len(net.parent.parts) :] == net.parent.parts or net.parent == Path()
    return None if is_own or net.parent.resolve() == own else net.parent


def _is_generated(path: Path) -> bool:
    with path.open("rb") as file:
        return SIGNATURE.encode() in file.read(2 * len(SIGNATURE))
