import tarfile

import numpy as np
import pytest

from patchface import InputError
from patchface.eval.datasets import lfw
from patchface.files.cache import file_digest

PAIRS = "2\t1\nA\t1\t2\nA\t1\tB\t12\nC\t1\t3\nC\t3\tD\t1\n"


@pytest.mark.parametrize(
    "text", [PAIRS, PAIRS.replace("\t", " "), "View 2;;;\r\n" + PAIRS.replace("\t", ";")]
)
def test_pairs_are_read_into_folds(text, tmp_path):
    (tmp_path / "pairs").write_text(text)
    listed = lfw.read_pairs(tmp_path / "pairs")
    assert [listed.names[index] for index in listed.pairs.second[:2]] == ["A/A_0002", "B/B_0012"]
    assert listed.pairs.same.tolist() == [True, False, True, False]
    assert listed.pairs.fold.tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PAIRS.removesuffix("C\t3\tD\t1\n"), "promises 4 pairs, and 3 follow"),
        (PAIRS[4:], "must start with the numbers of folds"),
        (PAIRS.replace("B", "../B"), "line 3: '../B' is not a person's name"),
    ],
)
def test_a_damaged_pairs_file_is_refused(text, message, tmp_path):
    (tmp_path / "pairs").write_text(text)
    with pytest.raises(InputError, match=message):
        lfw.read_pairs(tmp_path / "pairs")


def test_view_2(shared):
    listed = lfw.read_pairs(shared / "lfw/pairs.txt")
    assert len(listed.names) == 7701
    assert np.bincount(listed.pairs.fold[listed.pairs.same]).tolist() == [0] + [300] * 10


def test_lfw_is_downloaded_once_or_the_way_to_name_it_is_given(photos, tmp_path, monkeypatch):
    archive = tmp_path / "lfw.tgz"
    with tarfile.open(archive, "w:gz") as tar:
        tar.add(photos[0], "lfw")
    monkeypatch.setenv("PATCHFACE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(lfw, "ARCHIVE", (archive.as_uri() + "-gone", file_digest(archive)))
    with pytest.raises(InputError, match="LFW=DIR"):
        lfw.download_lfw()
    monkeypatch.setattr(lfw, "ARCHIVE", (archive.as_uri(), file_digest(archive)))
    folder = lfw.download_lfw()
    archive.unlink()
    assert lfw.download_lfw() == folder
    assert lfw.find_photos(folder, ["person1/person1_0002"])[0].is_file()
