"""The small runs that show the pipeline when no data is named."""

from dataclasses import replace
from typing import Any

from patchface.gen.settings import Settings

PEOPLE = 24
"""Of the ORL set's 40, those that the cascade leaves to train on."""
NOTE = (
    "This is a sample: narrow, and briefly trained on a few people of the ORL set (Olivetti "
    "Research Laboratory). It shows that the pipeline works, and is not a usable model."
)

_NET: dict[str, Any] = {"width": 0.25, "size": 112, "batch": 16, "iterations": 300, "rate": 0.01}
_SIZES = {
    "net": _NET,
    "modern": _NET | {"rate": None},
    "cascade": _NET | {"size": 40, "iterations": 200},
    "study": _NET | {"width": 0.125, "size": 67, "iterations": 150},
}


def sized(settings: Settings, kind: str) -> Settings:
    """With the sample's values wherever the user gave none."""
    unset = {name: x for name, x in _SIZES[kind].items() if getattr(settings, name) is None}
    return replace(settings, **unset)
