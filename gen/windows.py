"""Where the patch paper's windows fall, at any input size and in any template."""

from dataclasses import dataclass

from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.gen.architectures import PATCH_SIDE, Architecture
from patchface.gen.settings import Framing, Settings


@dataclass(frozen=True)
class Window:
    x: float
    y: float
    side: float
    jitter: float
    extent: tuple[int, int]
    """The width and height of what it is cut from."""

    def on_maps(self, stride: int = 1) -> Window:
        """In whole cells of maps that have this stride, and moved inside them."""
        width, height = (length // stride for length in self.extent)
        side = min(round(self.side / stride), width, height)
        x, y = (
            min(max(round(at / stride), 0), length - side)
            for at, length in ((self.x, width), (self.y, height))
        )
        jitter = max(round(self.jitter / stride), 1) if self.jitter else 0
        return Window(x, y, side, jitter, (width, height))


def windows_of(
    architecture: Architecture, settings: Settings, framing: Framing | None, extent: tuple[int, int]
) -> list[Window]:
    corners = architecture.patches if settings.patches is None else settings.patches
    if architecture.patches and not corners:
        raise InputError(f"{architecture.name} takes at least one patch.")
    if not (architecture.patches or architecture.own) and len(corners) > architecture.may_crop:
        most = "one patch at most" if architecture.may_crop else "no patches"
        raise InputError(f"{architecture.name} takes {most}.")
    if settings.jitter and not corners:
        raise InputError(
            f"{argument('jitter')} moves patches, and this {architecture.name} has none."
        )
    last = architecture.size - PATCH_SIDE
    for x, y in corners:
        if not (0 <= x <= last and 0 <= y <= last):
            raise InputError(f"The patch at {x},{y} leaves the image: x and y go from 0 to {last}.")
    height = extent[1]
    zoom = height / architecture.size * (framing.zoom if framing else 1)
    left, top = (height * at for at in (framing.corner if framing else (0, 0)))
    side, jitter = PATCH_SIDE * zoom, settings.jitter * zoom
    return [Window(left + x * zoom, top + y * zoom, side, jitter, extent) for x, y in corners]
