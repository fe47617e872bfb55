"""The plumbing that every part shares: errors, safe writes, tables, the cache, threads."""

from os import PathLike

type StrPath = str | PathLike[str]
