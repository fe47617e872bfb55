import csv
import shutil

import numpy as np
import pytest

import patchface
from patchface import InputError
from patchface.faces.datasets import listing
from patchface.faces.datasets.aligned_set import read_set
from patchface.faces.images import read_image
from patchface.faces.synthetic import draw_face

from support import SEETA, draw_photos


@pytest.fixture
def own(photos, tmp_path):
    """Photos and landmarks that a test may change."""
    shutil.copytree(photos[0].parent, tmp_path / "own")
    return tmp_path / "own/photos", tmp_path / "own/landmarks.txt"


def contents(root):
    files = [*root.glob("images/*/*"), *root.glob("*.txt"), root / "faces.jsonl"]
    return {path.relative_to(root): path.read_bytes() for path in files}


def test_faces_land_on_the_template_with_dense_labels(faces):
    for face in faces.faces():
        drawn = draw_face(SEETA, int(face.person[-1])).astype(int)
        assert np.abs(read_image(faces.root / face.file) - drawn * 0.92)[40:200, 60:200].mean() < 14
    lines = [line.split() for line in (faces.root / "train.txt").read_text().splitlines()]
    assert {(file.split("/")[1], label) for file, label in lines} == {
        (f"person{n}", str(n)) for n in range(6)
    }


def test_held_out_people_are_in_no_list(tmp_path):
    folder, landmarks = draw_photos(tmp_path, people=9, each=2)
    faces = patchface.prepare(folder, tmp_path / "set", landmarks=landmarks)
    held_out = {face.person for face in faces.faces() if face.split == "held-out"}
    listed = "".join((faces.root / name).read_text() for name in ("train.txt", "val.txt"))
    assert (len(held_out), faces.people, faces.images, faces.validation_images) == (4, 5, 9, 1)
    assert not any(person in listed for person in held_out)


def test_what_cannot_be_used_is_listed_and_the_rest_goes_on(own, tmp_path):
    folder, landmarks = own
    (folder / "person0/person0_0001.png").write_bytes(b"")
    for name in (
        ".DS_Store",
        "person1/Thumbs.db",
        "person1/._x.png",
        "loose.png",
        "person2/new.png",
    ):
        shutil.copy(folder / "person1/person1_0001.png", folder / name)
    (folder / "person3").rename(folder / "Zoë O'Brien, Jr")
    landmarks.write_text(landmarks.read_text().replace("person3/", "Zoë O'Brien, Jr/"))
    faces = patchface.prepare(folder, tmp_path / "set", landmarks=landmarks)
    with (faces.root / "skipped.csv").open() as file:
        reasons = dict(list(csv.reader(file))[1:])
    assert len(reasons) == 6
    assert "empty" in reasons["person0/person0_0001.png"]
    assert "no line" in reasons["person2/new.png"]
    assert [face.person for face in faces.faces()].count("Zoë O'Brien, Jr") == 4


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{path} {label}\n"),
        ("\ufeffLabel;Path\r\n", "{label};{windows}\r\n\r\n"),
        ("n,file,person\n", "7,{path},{label}\n"),
    ],
)
def test_a_list_with_sparse_labels_gives_the_folders_faces(header, row, own, faces, tmp_path):
    folder, landmarks = own
    paths = [path.relative_to(folder.parent) for path in sorted(folder.glob("*/*"))]
    rows = (
        row.format(
            path=x, windows=str(x).replace("/", "\\"), label=int(x.parent.name[-1]) * 100 - 100
        )
        for x in paths
    )
    (folder.parent / "list").write_text(header + "".join(rows))
    listed = patchface.prepare(folder.parent / "list", tmp_path / "set", landmarks=landmarks)
    for ours, theirs in zip(listed.faces(), faces.faces(), strict=True):
        assert (listed.root / ours.file).read_bytes() == (faces.root / theirs.file).read_bytes()
    assert {line[-1] for line in (listed.root / "train.txt").read_text().splitlines()} == {
        *"012345"
    }


def test_a_name_cannot_write_outside_the_set(own, tmp_path):
    (own[0] / "list").write_text("person0/person0_0001.png\t../../../up\n")
    (face,) = patchface.prepare(own[0] / "list", tmp_path / "a/set", landmarks=own[1]).faces()
    assert (tmp_path / "a/set" / face.file).resolve().parent.parent == tmp_path / "a/set/images"


def test_an_interrupted_run_continues_to_the_same_set(photos, faces, tmp_path, monkeypatch):
    seen, stop_at = [], 15

    def content(photo):
        seen.append(photo)
        if len(seen) == stop_at:
            raise KeyboardInterrupt
        return photo.path.read_bytes()

    monkeypatch.setattr(listing.ListedPhoto, "content", content)
    with pytest.raises(KeyboardInterrupt):
        patchface.prepare(photos[0], tmp_path, landmarks=photos[1], threads=1)
    with pytest.raises(InputError, match="unfinished"):
        patchface.generate("alexnet", tmp_path / "net", data=tmp_path)
    seen, stop_at = [], None
    assert patchface.prepare(photos[0], tmp_path, landmarks=photos[1]).content == faces.content
    assert len(seen) == 10
    assert contents(tmp_path) == contents(faces.root)


def test_a_second_run_follows_changed_photos_and_exclusions(own, tmp_path):
    folder, landmarks = own
    before = contents(patchface.prepare(folder, tmp_path / "set", landmarks=landmarks).root)
    shutil.copy(folder / "person0/person0_0002.png", folder / "person0/person0_0001.png")
    (tmp_path / "drop").write_text("name,why\nPerson5,in LFW\n")
    patchface.prepare(folder, tmp_path / "set", landmarks=landmarks, exclude=tmp_path / "drop")
    after = contents(tmp_path / "set")
    changed = {
        path.name for path in before if path.suffix == ".png" and before[path] != after.get(path)
    }
    assert changed == {"person0_0001.png", *(f"person5_000{n}.png" for n in range(1, 5))}
    assert read_set(tmp_path / "set").people == 5


def test_faces_are_never_aligned_twice_or_mixed(photos, faces, tmp_path):
    folder, landmarks = photos
    (tmp_path / "mine").touch()
    for source, out, template, message in [
        (faces.root / "images", tmp_path / "new", "seeta-256", "aligned already"),
        (faces.root, tmp_path / "new", "seeta-256", "aligned already"),
        (folder, faces.root, "arcface-112", "aligned to seeta-256"),
        (folder, tmp_path, "seeta-256", "holds other files"),
        (folder, folder / "new", "seeta-256", "inside the photos"),
        (folder.parent, tmp_path / "new", "seeta-256", "one down"),
    ]:
        with pytest.raises(InputError, match=message):
            patchface.prepare(source, out, template=template, landmarks=landmarks)
    other = patchface.prepare(folder, tmp_path / "new", template="arcface-112", landmarks=landmarks)
    with pytest.raises(InputError, match="needs seeta-256"):
        patchface.generate("alexnet", tmp_path / "net", data=other.root)
