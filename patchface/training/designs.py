"""What an architecture's name stands for: one of ours, or a user's own template."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.text import read_text
from patchface.gen.architectures import ARCHITECTURES, Architecture, find_architecture
from patchface.gen.sandbox import UserTemplate
from patchface.nets.prototxt import MAX_BYTES


def find_design(name: StrPath, data: StrPath | None) -> Architecture:
    """A template takes its size, patches and recipe from the architecture that it is `based_on`.

    Its faces have the `alignment` that it sets; else that of `data`, if that is an aligned set.
    """
    if (path := Path(name)).suffix.lower() != ".j2":
        return find_architecture(str(name))

    from patchface.faces.alignment import find_template
    from patchface.faces.datasets.aligned_set import is_aligned_set, read_set

    own = UserTemplate(path, read_text(path, MAX_BYTES))
    base = _declared(own, "based_on", find_architecture) or ARCHITECTURES.get(path.stem)
    alignment = _declared(own, "alignment", find_template)
    if not (base or alignment) and data is not None and is_aligned_set(data):
        alignment = read_set(Path(data)).template
    design = replace(base or ARCHITECTURES["resnet18"], name=path.stem, own=own)
    if alignment is None or alignment.name == design.template:
        return design
    aspect = alignment.width / alignment.height
    return replace(design, template=alignment.name, size=alignment.height, aspect=aspect)


def _declared[T](own: UserTemplate, name: str, find: Callable[[str], T]) -> T | None:
    if not (found := own.declared(name)):
        return None
    try:
        return find(found[0])
    except InputError as error:
        raise own.error(found[1], error) from None
