"""An aligned set outlives a missing disk, a mistyped option, and any other refusal."""

import shutil
from collections import Counter

import pytest

import patchface
from patchface import InputError
from patchface.faces.datasets.listing import ListedPhoto

from support import cli, contents, draw_photos

PREPARE = ("--landmarks", "landmarks.txt", "--out", "set")


@pytest.fixture
def folder(photos, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(photos[0].parent, tmp_path / "own"))
    return tmp_path / "own"


def test_listed_photos_that_cannot_be_reached_keep_their_faces(folder):
    lines = (f"{x.relative_to(folder)},{x.parent.name}\n" for x in folder.glob("photos/*/*"))
    (folder / "list.csv").write_text("".join(lines))
    cli("prepare", "list.csv", *PREPARE)
    before = contents(folder / "set")
    (folder / "photos").rename("away")
    assert "24 photos cannot be reached" in cli("prepare", "list.csv", *PREPARE).stderr
    assert contents(folder / "set") == before


@pytest.mark.parametrize("linked", ["person[1-4]", "person[1-4]/*"])
def test_photos_behind_dead_links_keep_their_faces(linked, folder):
    (disk := folder / "disk").mkdir()
    for path in list(folder.glob(f"photos/{linked}")):
        path.symlink_to(path.rename(disk / path.name))
    cli("prepare", "photos", *PREPARE)
    before = contents(folder / "set")
    disk.rename("away")
    assert "16 photos cannot be reached" in cli("prepare", "photos", *PREPARE).stderr
    assert contents(folder / "set") == before
    cli("prepare", "photos", *PREPARE, "--format", "jpg")
    assert Counter(x.suffix for x in folder.glob("set/images/*/*")) == {".png": 16, ".jpg": 8}


@pytest.mark.parametrize(
    "mistake", [("--hold-out", 99), ("--hold-out", 6), ("--unlabelled",), ("--exclude", "nobody")]
)
def test_a_refused_command_changes_nothing(mistake, folder):
    cli("prepare", "photos", *PREPARE)
    before = contents(folder / "set")
    # One photo has changed, and three are spoilt, which leaves five people with a pair.
    shutil.copy("photos/person1/person1_0001.png", "photos/person1/person1_0002.png")
    for photo in sorted(folder.glob("photos/person0/*"))[1:]:
        photo.write_bytes(b"")
    cli("prepare", "photos", *PREPARE, *mistake, status=2)
    assert contents(folder / "set") == before


@pytest.mark.parametrize("loss", ["deleted", "spoilt"])
def test_removals_are_counted_and_many_need_a_flag(loss, folder):
    def lose(pattern):
        for photo in list(folder.glob(pattern)):
            photo.unlink() if loss == "deleted" else photo.write_bytes(b"")

    cli("prepare", "photos", *PREPARE)
    lose("photos/person0/*[12].png")
    assert "Removed 2 faces" in cli("prepare", "photos", *PREPARE).stderr
    before = contents(folder / "set")
    lose("photos/person[12]/*")
    refusal = cli("prepare", "photos", *PREPARE, status=2).stderr
    assert "remove 8 of the 22 faces" in refusal and "--allow-removals" in refusal
    assert contents(folder / "set") == before
    assert "Removed 8 faces" in cli("prepare", "photos", *PREPARE, "--allow-removals").stderr
    assert len(list(folder.glob("set/images/*/*"))) == 14


def test_other_photos_under_the_same_names_do_not_replace_a_set(folder):
    patchface.prepare("photos", "set", landmarks="landmarks.txt")
    before = contents(folder / "set")
    for photo in shutil.copytree(folder / "photos", folder / "others").glob("*/*"):
        shutil.copy("photos/person0/person0_0001.png", photo)
    with pytest.raises(InputError, match="remove 23 of the 24 faces"):
        patchface.prepare("others", "set", landmarks="landmarks.txt")
    assert contents(folder / "set") == before


def test_a_run_that_refuses_new_photos_keeps_its_set(tmp_path):
    photos, landmarks = draw_photos(tmp_path, people=8, each=3)
    settings = patchface.Settings(width=0.1, size=32, batch=4, iterations=2)
    options = {"data": photos, "landmarks": landmarks, "settings": settings, "engine": "torch"}
    patchface.run("mfm-facenet", out=tmp_path / "run", **options)
    before = contents(tmp_path / "run")
    (photos / "person0/person0_0001.png").unlink()
    with pytest.raises(InputError, match="trained with other data"):
        patchface.run("mfm-facenet", out=tmp_path / "run", **options)
    assert contents(tmp_path / "run") == before


def test_a_first_call_that_aligns_nothing_leaves_nothing(folder):
    for photo in folder.glob("photos/*/*"):
        photo.write_bytes(b"")
    assert "and 23 more: it is empty" in cli("prepare", "photos", *PREPARE, status=2).stderr
    assert not (folder / "set").exists()


def test_an_interrupted_call_keeps_its_work_while_the_photos_are_away(folder, monkeypatch):
    lines = (
        f"{x.relative_to(folder)},{x.parent.name}\n" for x in sorted(folder.glob("photos/*/*"))
    )
    (folder / "list.csv").write_text("".join(lines))

    def content(photo):
        if photo.person == "person4":
            raise KeyboardInterrupt
        return photo.path.read_bytes()

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ListedPhoto, "content", content)
        patchface.prepare("list.csv", "set", landmarks="landmarks.txt")
    (folder / "photos").rename("away")
    assert len(patchface.prepare("list.csv", "set", landmarks="landmarks.txt").faces()) == 16
    (folder / "away").rename("photos")
    assert len(patchface.prepare("list.csv", "set", landmarks="landmarks.txt").faces()) == 24
