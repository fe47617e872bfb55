import pytest

import patchface

from support import draw_photos, lfw_layout


@pytest.fixture(scope="package")
def world(tmp_path_factory):
    """Photos, a benchmark, and a tiny calibrated model with the run that made it."""
    folder = tmp_path_factory.mktemp("world")
    photos, landmarks = draw_photos(folder, people=10, each=6)
    lfw_layout(folder / "lfw")
    settings = patchface.Settings(width=0.1, size=32, batch=4, iterations=2)
    options = {"landmarks": landmarks, "settings": settings, "engine": "torch"}
    patchface.run("mfm-facenet", data=photos, out=folder / "run", **options)
    return folder
