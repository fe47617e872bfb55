import pytest

from patchface import InputError
from patchface.eval.datasets.pair_file import read_pair_file
from patchface.faces.datasets.folders import has_photo_suffix

ROWS = [("a/1.jpg", "a/2 b.JPG", 1, 7), ("c.png", "d.png", 1, 9), ("a/1.jpg", "c.png", 0, 7)]
ROWS += [("d.png", "a/1.jpg", 0, 9)]


def read(text, folder):
    (folder / "pairs.csv").write_text(text)
    return read_pair_file(folder / "pairs.csv", has_photo_suffix)


@pytest.mark.parametrize(
    ("header", "row", "folds"),
    [
        ("", "{0},{1},{2}\n", [1, 2, 1, 2]),
        ("", ",{0},,{1},{2}\n", [1, 2, 1, 2]),
        ("a,b,same,fold\n", "{0},{1},{2},{3}\n", [7, 9, 7, 9]),
        ("", "{0}\t{1}\t{2}\t{3}\n", [7, 9, 7, 9]),
        ("\ufeffMy pairs\r\nFold;Same;Note;A;B\r\n", "{3};{2};x;{0};{1}\r\n\r\n", [7, 9, 7, 9]),
    ],
)
def test_a_list_in_any_form(header, row, folds, tmp_path):
    listed = read(header + "".join(row.format(*x).replace("/", "\\") for x in ROWS), tmp_path)
    pairs, names = listed.pairs, listed.names
    found = zip(pairs.first, pairs.second, pairs.same, strict=True)
    assert [(names[a], names[b], same) for a, b, same in found] == [x[:3] for x in ROWS]
    assert pairs.fold.tolist() == folds


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,a.jpg,b.jpg,0", "line 1: give its columns a header"),
        ("a,b,fold,label\na.jpg,b.jpg,1,0", "give its columns a header"),
        ("a.jpg,b.jpg\na.jpg,c.jpg,1", "line 1: expected two photos"),
        ("a.jpg,b.jpg,1,1\na.jpg,c.jpg,0", "line 2: expected two photos"),
        ("a.jpg,b.jpg,2", "same must be 0 or 1"),
        ("a.jpg,b.jpg,1\na.jpg,c.jpg,0", "needs two pairs"),
    ],
)
def test_an_unclear_list_is_refused(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(text, tmp_path)
