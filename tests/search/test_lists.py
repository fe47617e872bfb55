"""The lists that `cluster` and `audit` write, as users give them back."""

from contextlib import nullcontext

import pytest

import patchface
from patchface import InputError
from patchface.faces.datasets.listing import list_photos


def test_a_list_of_a_sets_faces_holds_out_the_same_people(crowd, tmp_path):
    faces = patchface.prepare(crowd[0], tmp_path / "set", landmarks=crowd[1], hold_out=8)
    lines = (f"set/{x.file},{x.person}\n" for x in list(faces.faces())[1:])
    (tmp_path / "some.csv").write_text("".join(lines))
    some = patchface.prepare(tmp_path / "some.csv", tmp_path / "some")
    assert {x.person for x in some.held_out()} == {x.person for x in faces.held_out()}


@pytest.mark.parametrize(
    ("heading", "cells", "people"),
    [
        ("group", ["Ada", "2"], ["Ada"]),
        ("Person", ["Ada", "2"], ["Ada"]),
        ("group", ["1001", "1002"], ["1001", "1002"]),
        ("group,Name", ["1,Ada", "2,"], ["Ada"]),
        ("group,notes", ["Ada,", "2,blurred"], ["Ada"]),
        ("group,who", ["1,Ada", "2,"], None),
        ("group", ["Lee, Ada", "2"], None),
    ],
)
def test_names_typed_into_groups_are_read_or_refused_and_never_replaced(
    heading, cells, people, tmp_path
):
    lines = (f"{n}.jpg,1,2,30,40,{cell}\n" for n, cell in enumerate(cells))
    (listed := tmp_path / "x.csv").write_text(f"photo,x,y,width,height,{heading}\n{''.join(lines)}")
    with nullcontext() if people else pytest.raises(InputError, match="line 2"):
        assert [x.person for x in list_photos(listed)[0]] == people
    with pytest.raises(InputError, match="would be lost"):
        patchface.detect(tmp_path, out=listed)
