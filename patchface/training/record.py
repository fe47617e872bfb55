"""A run folder's one record: which steps are finished, and from which inputs."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.text import read_manifest, write_json
from patchface.files.writing import is_vacant, working_in
from patchface.training import migration

RECORD, FORMAT = "run.json", 2


class Record:
    """A step is named after the file or folder that it makes, relative to the run."""

    def __init__(self, root: Path) -> None:
        self.root, self._path = root, root / RECORD
        self.steps: dict[str, dict[str, Any]] = {}
        if self._path.exists():
            self.steps = read_manifest(self._path, (1, FORMAT), self._steps)

    def inputs_of(self, product: Path) -> dict[str, Any] | None:
        return self.steps.get(self._name(product))

    def is_done(self, product: Path, inputs: Mapping[str, Any]) -> bool:
        return product.exists() and self.inputs_of(product) == as_stored(inputs)

    def finish(self, product: Path, inputs: Mapping[str, Any]) -> None:
        self.steps[self._name(product)] = as_stored(inputs)
        self.write()

    def forget(self, product: Path) -> None:
        """That step, and any that made something inside it."""
        name = self._name(product)
        self.steps = {x: y for x, y in self.steps.items() if not Path(x).is_relative_to(name)}
        self.write()

    def write(self) -> None:
        write_json(self._path, {"format": FORMAT, "steps": self.steps})

    def _name(self, product: Path) -> str:
        return product.relative_to(self.root).as_posix()

    def _steps(self, fields: dict[str, Any]) -> dict[str, dict[str, Any]]:
        steps = migration.steps_of_format_1(self.root) if fields["format"] == 1 else fields["steps"]
        return {name: dict(inputs) for name, inputs in steps.items()}


def as_stored(inputs: Mapping[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(inputs))


@contextmanager
def open_run(root: Path) -> Iterator[Record]:
    """Work in a run's folder, or in a vacant one. Any other is refused."""
    if not ((root / RECORD).exists() or is_vacant(root)):
        raise InputError(f"{root} holds other files. Name an empty {argument('out')}.")
    with working_in(root):
        record = Record(root)
        is_new = not (root / RECORD).exists()
        if is_new:
            record.write()
        try:
            yield record
        except InputError:
            if is_new and {x.name for x in root.iterdir()} <= {RECORD, ".lock"}:
                (root / RECORD).unlink()
            raise
