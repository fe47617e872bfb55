"""How a message names an argument or a command: as its reader would type it."""

from collections.abc import Iterator
from contextlib import contextmanager

_FLAGS = {"gpus": "gpu", "image_format": "format"}
_COMMANDS = {"enrol": "gallery add", "generate": "gen", "import_model": "import"}

_on_command_line = False


@contextmanager
def on_command_line() -> Iterator[None]:
    global _on_command_line
    _on_command_line = True
    try:
        yield
    finally:
        _on_command_line = False


def argument(name: str, value: object = None) -> str:
    """`hold_out` or `restart=True` in Python; --hold-out or --restart on the command line."""
    if not _on_command_line:
        return f"`{name}`" if value is None else f"`{name}={value!r}`"
    flag = "--" + _FLAGS.get(name, name).replace("_", "-")
    return flag if value is None or value is True else f"{flag} {value}"


def command(name: str) -> str:
    """`patchface.generate` in Python; `patchface gen` on the command line."""
    if _on_command_line:
        return f"`patchface {_COMMANDS.get(name, name)}`"
    return f"`patchface.{name}`"
