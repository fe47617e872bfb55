"""`gallery`, `identify`, `cluster` and `audit`, on real faces."""

import csv
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import patchface
from patchface import InputError
from patchface.search import audit_page

from support import cli, contents

NAMES = "Abdullah_Gul", "Adrien_Brody", "Angelina_Jolie", "Andre_Agassi", "Amelie_Mauresmo"


@pytest.fixture(autouse=True)
def published(shared, monkeypatch):
    monkeypatch.setenv("PATCHFACE_MODELS", str(shared / "models"))


@pytest.fixture(scope="module")
def heads(shared):
    """Five photos of each person, cut so that nobody else is in them."""
    margins = (0, 0), (12, 12), (0, 0)
    folders = (sorted((shared / "lfw/images" / name).iterdir())[:5] for name in NAMES)
    return [[np.pad(cv2.imread(x)[30:220, 55:183], margins) for x in photos] for photos in folders]


def save(folder, images):
    for name, image in images.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(folder / name, image)
    return folder


def rows(file):
    with file.open(encoding="utf-8-sig") as lines:
        return list(csv.DictReader(lines))


def left_to_right(found, column):
    return [x[column] for x in sorted(found, key=lambda x: (x["photo"], float(x["x"])))]


def test_people_are_enrolled_named_in_a_group_photo_and_removed(heads, tmp_path):
    given = {"=Zoë/1.jpg": heads[0][0], "Bo/1.jpg": heads[1][0], "Bo/blank.jpg": heads[1][0] * 0}
    given |= {"Two/1.jpg": np.hstack([heads[2][0], heads[3][0]])}
    people, gallery = save(tmp_path / "people", given), tmp_path / "people.gallery"
    adding = "gallery", "add", gallery, people
    assert "--model" in cli(*adding, status=2).stderr and not gallery.exists()
    said = cli(*adding, "--model", "sface", "--skipped", tmp_path / "skipped.csv")
    assert "2 faces added" in said.stdout and "enrolled for: Two" in said.stderr
    reasons = {x["photo"]: x["reason"] for x in rows(tmp_path / "skipped.csv")}
    assert "no face" in reasons["Bo/blank.jpg"] and "none stands out" in reasons["Two/1.jpg"]
    save(people, {"Bo/2.jpg": heads[1][1]})
    assert "1 faces added, 2 there already" in cli(*adding).stdout
    assert re.search(r"Bo +2\n", cli("gallery", "list", gallery).stdout)

    group = save(tmp_path / "new", {"all.jpg": np.hstack([heads[n][3] for n in (1, 4, 0)])})
    out = tmp_path / "who.csv"
    cli("identify", gallery, group, "--out", out, "--draw", tmp_path / "drawn")
    assert [*rows(out)[0]] == ["photo", "x", "y", "width", "height", "person", "score"]
    assert left_to_right(rows(out), "person") == ["Bo", "", "'=Zoë"]
    assert cv2.imread(tmp_path / "drawn/all.jpg.faces.jpg") is not None
    with patchface.open_gallery(gallery) as opened:
        cli("gallery", "remove", gallery, "Bo")
        assert {x.person for x in opened.identify(group / "all.jpg")} == {None, "=Zoë"}


def test_a_photo_that_is_given_for_two_people_is_enrolled_for_neither(heads, tmp_path):
    given = {"a/1.png": heads[0][0], "b/1.png": heads[0][0], "c/1.png": heads[1][0]}
    result = patchface.enrol(tmp_path / "g", save(tmp_path / "people", given), model="sface")
    assert (result.added, result.absent) == (1, ["a", "b"])


def test_named_groups_are_a_list_whose_boxes_choose_the_faces(heads, tmp_path):
    """Each photo has three equal faces, so nothing but its box can say which is meant."""
    orders = (0, 1, 2), (1, 2, 0), (2, 0, 1), (1, 0, 3)
    given = {f"{n}.jpg": np.hstack([heads[x][n] for x in order]) for n, order in enumerate(orders)}
    save(tmp_path / "party", given)
    cli("cluster", "sface", "party", "--out", "groups.csv", cwd=tmp_path)
    found = rows(listed := tmp_path / "groups.csv")
    assert [*found[0]] == ["photo", "x", "y", "width", "height", "group"]
    pairs = set(zip(left_to_right(found, "group"), np.ravel(orders), strict=True))
    assert len(pairs) == len(dict(pairs)) == 4

    names = {group: NAMES[person] for group, person in pairs if person < 2}
    listed.write_text(re.sub(r"(?m)\d+$", lambda x: names.get(x[0], x[0]), listed.read_text()))
    assert "names" in cli("cluster", "sface", tmp_path, "--out", listed, status=2).stderr
    aligned = patchface.prepare(listed, tmp_path / "set", template="arcface-112", hold_out=0)
    for source in (listed, aligned.root):
        patchface.enrol(gallery := Path(f"{source}.gallery"), source, model="sface")
        assert patchface.list_people(gallery) == dict.fromkeys(NAMES[:2], 4)
        with patchface.open_gallery(gallery) as opened:
            assert [opened.identify(x[4])[0].person for x in heads[:3]] == [*NAMES[:2], None]


def test_an_audit_finds_each_kind_and_its_clean_list_is_prepared(heads, tmp_path, monkeypatch):
    given = {f"{person}/{n}.jpg": heads[x][n] for x, person in enumerate("abcd") for n in range(3)}
    given |= {"<b>/0.jpg": heads[1][3], "<b>/1.jpg": heads[1][4], "a/stray.jpg": heads[2][3]}
    given |= {"a/copy.png": cv2.resize(heads[0][1][9:, ::-1], None, fx=0.7, fy=0.7)}
    people = save(tmp_path / "people", given | {"c/blank.jpg": heads[0][0] * 0})
    (people / "c/broken.jpg").write_text("no")
    test = save(tmp_path / "test", {"x/0.jpg": heads[3][4], "y/0.jpg": heads[4][0]})
    before, out = contents(people), tmp_path / "audit"
    monkeypatch.setattr(audit_page, "_A_PAGE", 1)
    cli("audit", "sface", people, "--against", test, "--out", out)

    def short(cell):
        return cell.removeprefix(f"{people}/")

    found = {(x["kind"], short(x["photo"])): short(x["other"]) for x in rows(out / "findings.csv")}
    assert found.pop(("unusable", "c/broken.jpg")) and found.pop(("unusable", "c/blank.jpg"))
    assert found == {
        ("overlap", "d/0.jpg"): "x",
        ("wrong-label", "a/stray.jpg"): "c",
        ("duplicate-person", "<b>/0.jpg"): "b",
        ("duplicate-photo", "a/copy.png"): "a/1.jpg",
    }
    page = (out / "report.html").read_text()
    assert "&lt;b&gt;" in page and page.count("data:image/jpeg") > 15
    assert "unusable-2.html" in page and (out / "unusable-2.html").exists()
    assert contents(people) == before
    clean = patchface.prepare(out / "clean.csv", tmp_path / "set", hold_out=0)
    assert sorted(x.person for x in clean.faces()) == [*"aaabbbccc"]

    shutil.rmtree(people / "c")
    assert len(patchface.audit("sface", people, out=out).findings) == 3
    assert not (out / "unusable-2.html").exists()
    for folder, cause in ((people / "audit", "would change"), (test, "holds other files")):
        with pytest.raises(InputError, match=cause):
            patchface.audit("sface", people, out=folder)


def test_the_audit_of_an_aligned_set_lists_its_faces_for_a_new_set(heads, tmp_path):
    given = {f"{person}/{n}.jpg": heads[x][n] for x, person in enumerate("ab") for n in range(3)}
    people = save(tmp_path / "people", given | {"a/stray.jpg": heads[1][4]})
    faces = patchface.prepare(people, tmp_path / "set", hold_out=0)
    assert faces.template.name != "arcface-112"
    (finding,) = patchface.audit("sface", faces.root, out=tmp_path / "audit").findings
    assert (finding.kind, finding.photo.stem, finding.other) == ("wrong-label", "stray", "b")
    clean = patchface.prepare(tmp_path / "audit/clean.csv", tmp_path / "clean", hold_out=0)
    assert clean.template == faces.template and len([*clean.faces()]) == 6


def test_a_clean_list_keeps_its_columns_moves_with_its_project_and_has_no_placeholder(
    heads, tmp_path
):
    given = {"a/0.jpg": heads[0][0], "b/0.jpg": heads[1][0]}
    save(tmp_path / "old/photos", given | dict.fromkeys(["a/x.jpg", "b/x.jpg"], heads[0][0] * 0))
    lines = (f"{person}/{n}.jpg;{person};Cam {person}" for person in "ab" for n in "0x")
    (tmp_path / "old/list.csv").write_text("\n".join(["File;Label;Camera", *lines]))
    arguments = "audit", "sface", "list.csv", "--images", "photos", "--out", "audit"
    assert "2 unusable" in cli(*arguments, cwd=tmp_path / "old").stdout
    clean = (tmp_path / "old").rename(tmp_path / "new") / "audit/clean.csv"
    assert [x["camera"] for x in rows(clean)] == ["Cam a", "Cam b"]
    assert patchface.prepare(clean, tmp_path / "set", hold_out=0).people == 2


def test_a_face_is_enrolled_once_whatever_its_box_and_numbers_are_nobodys_name(heads, tmp_path):
    gallery, listed = tmp_path / "g", tmp_path / "groups.csv"
    people = save(tmp_path / "people", {"a/0.jpg": heads[0][0], "b/0.jpg": heads[1][0]})
    patchface.enrol(gallery, people, model="sface")
    patchface.cluster("sface", people, out=listed)
    listed.write_text(listed.read_text().replace(",1\n", ",a\n").replace(",2\n", ",c\n"))
    result = patchface.enrol(gallery, listed)
    assert (result.added, result.known) == (0, 1) and "as b already" in result.skipped[0].reason

    for n in (2, 3):
        folder = save(tmp_path / str(n), {"0.jpg": heads[n][0]})
        patchface.cluster("sface", folder, out=tmp_path / f"{n}.csv")
    assert [patchface.enrol(gallery, tmp_path / "2.csv").added for _ in range(2)] == [1, 0]
    with pytest.raises(InputError, match="Give the groups names"):
        patchface.enrol(gallery, tmp_path / "3.csv")
