from functools import cache

import pytest
from embeddings import calibrated_on_them

import patchface
from patchface.search.matching import Matcher


@pytest.fixture(scope="session")
def made_up(nets, tmp_path_factory):
    """Gives the model for a scorer's name, or for "cascade"."""

    @cache
    def model(kind="cosine"):
        folder = tmp_path_factory.mktemp(kind)
        if kind == "cascade":
            return calibrated_on_them(folder, nets)
        return calibrated_on_them(folder, nets[:1], kind)

    return model


@pytest.fixture(params=["cosine", "euclidean", "joint-bayesian"])
def matcher(made_up, request):
    return Matcher(patchface.load(made_up(request.param)))
