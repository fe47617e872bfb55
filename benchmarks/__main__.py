"""`make bench`: print each table as Markdown."""

import platform
import re
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import cascade, inference, scorers, training
from patchface.files.parallel import thread_count
from patchface.gen.architectures import ARCHITECTURES


def main(
    parts: Annotated[
        list[str] | None, typer.Argument(help="inference, cascade, scorers, training or gpu.")
    ] = None,
    architecture: Annotated[list[str] | None, typer.Option(help="By default, all.")] = None,
) -> None:
    """Time patchface beside Caffe and other peers, in one run on this machine."""
    tables = {
        "inference": inference.table,
        "cascade": cascade.table,
        "scorers": scorers.table,
        "training": training.table,
    }
    if parts and "gpu" in parts:
        from benchmarks import gpu

        tables["gpu"] = gpu.table
    if unknown := set(parts or ()) - set(tables):
        raise typer.BadParameter(f"There is no benchmark named {unknown.pop()}.")
    libraries = ", ".join(
        f"{name} {version(name)}" for name in ("openvino", "torch", "onnxruntime")
    )
    print(f"{_processor()}, {thread_count()} cores; {libraries}")
    for part in parts or tables:
        print(f"\n## {part}\n")
        with tempfile.TemporaryDirectory() as scratch:
            for number, row in enumerate(
                tables[part](architecture or [*ARCHITECTURES], Path(scratch))
            ):
                print(
                    f"| {' | '.join(row)} |" + f"\n{'|---' * len(row)}|" * (number == 0), flush=True
                )


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.processor()


typer.run(main)
