"""A prototxt executed by PyTorch, with Caffe's meaning and Caffe's files."""

from importlib.util import find_spec

from patchface.files.errors import InputError


def require_torch() -> None:
    if not find_spec("torch"):
        raise InputError(
            "This needs PyTorch. Pass ENGINE=torch to make, or install patchface's extra `torch`."
        )
