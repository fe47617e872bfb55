"""The search and the linkage, against whole matrices."""

import numpy as np
import pytest
from embeddings import good
from scipy.cluster.hierarchy import fcluster, linkage

from patchface.eval.scoring.scorers import unit
from patchface.search.linkage import average_linkage
from patchface.search.neighbours import nearest


def whole_numbers(seed, count):
    """Their products are exact, and often equal."""
    return np.random.default_rng(seed).integers(-30, 30, (count, 8)).astype(np.float32)


@pytest.mark.parametrize(
    ("queries", "rows", "count"), [(1, 40_000, 5), (1100, 1500, 3), (7, 4, 6), (0, 5, 1), (3, 0, 1)]
)
@pytest.mark.parametrize("above", [-np.inf, 2000])
def test_the_neighbours_are_those_of_the_whole_matrix(queries, rows, count, above):
    queries, rows = whole_numbers(0, queries), whole_numbers(1, rows)
    found, products = nearest(queries, rows, count, threads=2, above=above), queries @ rows.T
    padded = np.pad(products, ((0, 0), (0, count)), constant_values=-np.inf)
    expected = -np.sort(-np.where(padded > above, padded, -np.inf))[:, :count]
    assert np.array_equal(found.products, expected)
    assert np.array_equal(found.rows < 0, np.isinf(expected))
    first, second, values = found.pairs()
    assert np.array_equal(products[first, second], values)
    assert len(set(zip(first, second, strict=True))) == len(first)


def test_a_set_against_itself_gives_each_pair_once():
    rows = whole_numbers(2, 2100)
    products = np.where(np.tri(len(rows), k=-1, dtype=bool), rows @ rows.T, -np.inf)
    found = nearest(rows, rows, 2, threads=2, earlier=True)
    assert np.array_equal(found.products, -np.sort(-products)[:, :2])


def same_partition(a, b):
    return len(set(a)) == len(set(b)) == len(set(zip(a, b, strict=True)))


@pytest.mark.parametrize("threshold", [0.25, 0.45])
def test_the_linkage_is_scipys(threshold):
    points = unit(good(0, 100, 4, noise=1).features).astype(np.float32)
    expected = fcluster(linkage(points, "average", "cosine"), 1 - threshold, "distance")
    assert 1 < len(set(expected)) != 100
    assert same_partition(average_linkage(points, points, threshold, 2), expected)


def test_bursts_longer_than_a_faces_list_of_neighbours_still_join():
    faces, random = good(0, 3, 5), np.random.default_rng(1)
    bursts = faces.features.repeat(90, axis=0)
    points = unit(bursts + random.normal(0, 0.01, bursts.shape)).astype(np.float32)
    assert same_partition(average_linkage(points, points, 0.5, 2), faces.groups.repeat(90))
