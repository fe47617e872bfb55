"""Clustering and the audit's review, on made-up embeddings."""

import numpy as np
import pytest
from embeddings import good, poor

from patchface.search.grouping import default_threshold, group_faces
from patchface.search.review import Review


def grouped(matcher, features):
    features = features.astype(np.float32)
    return group_faces(matcher, features, default_threshold(matcher, len(features)), 2)


def test_people_are_found_largest_first_and_poor_strangers_stay_apart(matcher):
    large, small, spoilt = good(4, 1, 40), good(5, 60), poor(6, 10, (0.5, 0.9))
    groups = grouped(matcher, np.vstack([small.features, spoilt.features, large.features]))
    assert (groups[-40:] == 1).all() and (groups[:-40] != 1).all()
    triples = groups[:180].reshape(60, 3)
    assert (triples == triples[:, :1]).all(axis=1).mean() > 0.95 and len(set(triples[:, 0])) > 55
    assert len(set(groups[180:280])) > 95


@pytest.mark.parametrize("matcher", ["cosine", "joint-bayesian"], indirect=True)
def test_people_who_appear_once_are_not_paired_but_a_true_pair_among_them_is(matcher):
    groups = grouped(matcher, np.vstack([good(5, 1, 2, 0.4).features, good(4, 400, 1).features]))
    assert groups[0] == groups[1] and len(set(groups[2:])) >= 398


def test_no_faces_and_one_face_are_grouped(matcher):
    assert [grouped(matcher, good(4).features[:n]).tolist() for n in (0, 1)] == [[], [1]]


def review(matcher, features, people):
    return Review(matcher, features.astype(np.float32), people, 2)


def found(doubts, kind):
    return {tuple(x.faces.tolist()): x for x in doubts if x.kind == kind}


def test_each_planted_fault_is_found_and_nothing_else(matcher):
    faces = good(7, 80, 6, noise=0.45)
    features, people = faces.features, faces.groups
    people[[0, 6]] = people[[6, 0]]
    people[12:14] = 80  # a person under two names
    people[18] = 81  # one photo under a name of its own
    features[24:26] = good(8, 1, 2, noise=0.45).features  # somebody else, twice
    features[35] = features[30]
    copies = []

    def are_copies(later, earlier):
        copies.extend(zip(later, earlier, strict=True))
        return (features[later] == features[earlier]).all(axis=1)

    doubts = review(matcher, features, people).doubts(are_copies)
    wrong = found(doubts, "wrong-label")
    assert set(wrong) == {(0,), (6,), (18,), (24,), (25,)}
    assert wrong[0,].like.tolist() == [1, 2, 3, 4, 5] and wrong[24,].like is None
    assert wrong[0,].unlike.tolist() == [7, 8, 9, 10, 11]
    assert found(doubts, "duplicate-person")[12, 13].like.tolist() == [14, 15, 16, 17]
    assert found(doubts, "duplicate-photo")[35,].like.tolist() == [30]
    assert len(doubts) == 7 and len(copies) > 1


def test_one_of_many_copies_is_kept_though_the_first_has_a_wrong_label(matcher):
    faces = good(7, 80, 8, noise=0.45)
    features = faces.features
    features[[0, 9, 10, 11, 12]] = features[8]
    doubts = review(matcher, features, faces.groups).doubts(
        lambda a, b: (features[a] == features[b]).all(axis=1)
    )
    copies = {face: x.like.item() for (face,), x in found(doubts, "duplicate-photo").items()}
    assert copies == dict.fromkeys([0, 9, 10, 11, 12], 8)


def test_of_two_photos_that_disagree_the_one_of_a_known_person_is_wrong(matcher):
    faces = good(7, 30, 4, noise=0.45)
    for mistaken in (0, 8):  # before and after the person's own photo
        people = faces.groups.copy()
        people[mistaken] = 1
        kept = np.r_[0:5, 8:120]
        doubts = review(matcher, faces.features[kept], people[kept]).doubts(lambda a, _: a < 0)
        assert [kept[x.faces].tolist() for x in doubts] == [[mistaken]]


def test_people_of_a_test_set_are_found_with_all_their_photos(matcher):
    faces, others = good(7, 50, 4, noise=0.45), good(8, 50, 1)
    others.features[[10, 20]] = faces.features[[0, 7]]
    kept = np.r_[1:7, 8:200]
    own = review(matcher, faces.features[kept], faces.groups[kept])
    overlap = found(own.overlap(review(matcher, others.features, others.groups)), "overlap")
    assert {faces: x.like.tolist() for faces, x in overlap.items()} == {
        (0, 1, 2): [10],
        (3, 4, 5): [20],
    }
