"""The plumbing that every part shares: errors, safe writes, tables, the cache, threads."""

from os import PathLike
from typing import TypeAlias

StrPath: TypeAlias = str | PathLike[str]
