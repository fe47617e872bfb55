"""What every part needs from the file system: errors, safe writes, tables, the cache."""

from os import PathLike
from typing import TypeAlias

StrPath: TypeAlias = str | PathLike[str]
