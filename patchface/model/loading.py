"""`patchface.load`: a model, from its folder or its name."""

from typing import Literal, Unpack

from patchface.faces.detection import Choice
from patchface.faces.reader import FaceFinder, FaceOptions
from patchface.files import StrPath
from patchface.inference.runtime import Runtime
from patchface.model.folder import read_model
from patchface.model.model import Model
from patchface.model.published import model_folder


def load(
    model: StrPath,
    *,
    face: Choice = "dominant",
    channels: Literal["bgr", "rgb"] = "bgr",
    runtime: Runtime | None = None,
    **face_options: Unpack[FaceOptions],
) -> Model:
    """Open a model folder, or "sface".

    Arrays are taken as OpenCV gives them, unless `channels` is "rgb".
    """
    runtime = runtime or Runtime()
    finder = FaceFinder(face=face, channels=channels, threads=runtime.threads, **face_options)
    return read_model(model_folder(model, runtime), runtime, finder)
