import csv

import pytest

from patchface import InputError
from patchface.files.tables import read_table, write_csv


def read(tmp_path, text):
    (tmp_path / "table").write_bytes(text if isinstance(text, bytes) else text.encode())
    table = read_table(tmp_path / "table", "a photo", lambda x: x[0].endswith(".jpg"), columns=3)
    return [(x.cells[0], table.number(x, 1), table.integer(x, 2)) for x in table.records]


@pytest.mark.parametrize(
    "text",
    [
        "a é.jpg 1.5 2\nb, c.jpg -3 4\n",
        "\ufeffa é.jpg\t1.5\t2\t\r\n\r\nb, c.jpg\t-3\t4",
        'My faces,,\n,,\nphoto,x,n\na é.jpg, 1.5, 2\r"b, c.jpg",-3,4.0\n',
        "photo;x;n\na é.jpg;1,5;2\n# a comment\nb, c.jpg;−3,000;4\n;;\n",
        '  "a é.jpg"   15e-1   2  \nb, c.jpg -3 4\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == [("a é.jpg", 1.5, 2), ("b, c.jpg", -3, 4)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.jpg;1,500;2", "line 1: '1,500' could be a decimal or thousands"),
        ("a.jpg 1 2\n\nb.jgp 1 2", "line 3: expected a photo"),
        ("a.jpg nan 2", "'nan' is not a number"),
        ("a.jpg 1 2.5", "'2.5' is not a whole number"),
        ("", "no line with a photo"),
        ("a.jpg 1 2".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_an_unclear_table_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_text_in_a_written_table_is_never_a_formula(tmp_path):
    write_csv(tmp_path / "out.csv", ["name", "score"], [('=cmd|"x", y', -0.5)])
    with (tmp_path / "out.csv").open() as file:
        assert list(csv.reader(file))[1] == ['\'=cmd|"x", y', "-0.5"]
