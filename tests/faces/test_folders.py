"""Folders as phones, disks and data sets leave them."""

import logging
import shutil

import pytest

import patchface
from patchface import InputError
from patchface.faces.datasets.listing import list_photos

from support import cli


def tree(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def test_thumbnails_and_recycle_bins_are_nobodys_photos(tmp_path):
    own = ["ann/1.HEIC", "ann/2.avif", "bo/1.pnm"]
    others = [
        "ann/@eaDir/1.HEIC/SYNOFILE_THUMB_M.jpg",
        "$RECYCLE.BIN/S-1-5/a.jpg",
        "#recycle/a.jpg",
    ]
    others += ["Thumbnails/a.jpg", "bo/.thumbnails/a.png", "bo/2.CR2"]
    photos, skipped = list_photos(tree(tmp_path, *own, *others))
    assert [x.name for x in photos] == own
    assert {x.name for x in skipped} == set(others)


@pytest.mark.parametrize(
    "names",
    [
        ["train/ann/1.jpg", "train/bo/1.jpg", "test/cy/1.jpg"],
        ["Train/ann/1.jpg", "val/ann/2.jpg", "samples/1.jpg"],
        ["train/1.jpg", "test/2.jpg"],
        ["lfw_train/ann/1.jpg", "lfw_test/bo/1.jpg", "a/1.jpg", "b/1.jpg"],
        ["all/ann/1.jpg", "all/bo/1.jpg", "extra/cy/1.jpg", "extra/di/1.jpg"],
        ["all/ann/1.jpg", "all/bo/1.jpg"],
    ],
)
def test_splits_are_not_people(names, tmp_path):
    with pytest.raises(InputError, match=r"(?i)one down, in .*(train|all)\.|train and test in"):
        list_photos(tree(tmp_path, *names))
    assert len(list_photos(tmp_path, unlabelled=True)[0]) == len(names)


def test_people_may_have_folders_of_their_own_and_any_name(tmp_path):
    photos, _ = list_photos(tree(tmp_path, "Val/2019/1.jpg", "Val/2020/1.jpg", "bo/a/1.jpg"))
    assert [x.person for x in photos] == ["Val", "Val", "bo"]


def test_a_list_may_begin_with_any_kind_of_photo(tmp_path):
    (tmp_path / "list.csv").write_text("photo,person\na.dng,p\nb.HEIC,p\nc.jpg,q\n")
    photos, skipped = list_photos(tmp_path / "list.csv")
    assert ([x.name for x in photos], [x.name for x in skipped]) == (["b.HEIC", "c.jpg"], ["a.dng"])


def test_embed_and_calibrate_count_what_they_leave_out(nets, crowd, tmp_path, caplog):
    photos = tree(shutil.copytree(crowd[0], tmp_path / "p"), "person0/a.nef", "person0/b.heic")
    tree(photos, "person0/IMG_0001")
    result = cli("embed", nets[0], photos, "--landmarks", crowd[1], "--out", tmp_path / "x.npz")
    assert "48 × 12 features; 2 photos skipped" in result.stdout
    assert "Passed over 1 files" in result.stderr
    with caplog.at_level(logging.WARNING, "patchface"):
        patchface.calibrate(nets[1], photos, tmp_path / "out", landmarks=crowd[1])
    assert "Leaving out 2 files" in caplog.text and "Leaving out 1 photos" in caplog.text
