"""`make bench`: time patchface beside its peers, and write the tables into the manual."""

import platform
import re
import tempfile
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.bench import Bench
from benchmarks.pages import markdown, with_section
from patchface.files.parallel import thread_count
from patchface.files.text import read_text
from patchface.files.writing import write_file

PAGE = Path(__file__).parent.parent / "docs/performance.md"

_PARTS = (
    *("inference", "photo", "groups", "cascade", "aligning", "scorers", "search", "commands"),
    *("training", "feed"),
)
_LIBRARIES = ("openvino", "torch", "onnxruntime", "opencv-python-headless", "faiss-cpu")


def main(
    parts: Annotated[
        list[str] | None, typer.Argument(help=f"Any of: {', '.join(_PARTS)}, gpu.")
    ] = None,
    lfw: Annotated[Path | None, typer.Option(help="Its photos. By default, downloaded.")] = None,
    data: Annotated[
        Path | None, typer.Option(help="Photos for a GPU to train on. By default, drawn faces.")
    ] = None,
    architecture: Annotated[
        list[str] | None, typer.Option(help="Only these. The manual is then left alone.")
    ] = None,
) -> None:
    """Time patchface beside Caffe and other peers, in one run on this machine."""
    if unknown := set(parts or ()) - {*_PARTS, "gpu"}:
        raise typer.BadParameter(f"There is no benchmark named {unknown.pop()}.")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), architecture or [], lfw, data)
        for part in parts or _PARTS:
            tables = import_module(f"benchmarks.{part}").tables(bench)
            text = "\n\n".join([*map(markdown, tables), _machine()])
            print(f"## {part}\n\n{text}\n", flush=True)
            if not architecture:
                write_file(PAGE, with_section(read_text(PAGE), part, text))


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    found = dict(re.findall(r"(.+?)\s*: (.*)", info.read_text())) if info.exists() else {}
    processor = found.get("model name", platform.processor())
    family = f" of family {found['cpu family']}" if "cpu family" in found else ""
    installed = {x.name: x.version for x in distributions()}
    libraries = ", ".join(
        f"{x.partition('-')[0]} {installed[x]}" for x in _LIBRARIES if x in installed
    )
    return f"{processor}{family}, {thread_count()} cores; {libraries}."


typer.run(main)
