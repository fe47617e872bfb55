"""Old Pythons, and caches that cannot be used."""

import io
import tarfile
from pathlib import Path

import pytest

from patchface import InputError
from patchface.files.archives import unpack_tar
from patchface.files.cache import cache_folder
from patchface.files.errors import described
from patchface.files.store import open_store


def unpack(folder, name, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo(name)
    member.type, member.linkname, member.mode = kind, "../outside", 0o4777
    member.size = 2 * member.isfile()
    with tarfile.open(folder / "x.tar", "w") as tar:
        tar.addfile(member, io.BytesIO(b"ok"))
    unpack_tar(folder / "x.tar", folder / "in/here")


def test_a_file_is_unpacked_without_its_permissions(tmp_path):
    unpack(tmp_path, "./lfw/A_Jr./1.jpg")
    file = tmp_path / "in/here/lfw/A_Jr./1.jpg"
    assert file.read_bytes() == b"ok" and not file.stat().st_mode & 0o7111


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *((x, tarfile.REGTYPE) for x in ("../x", "a/../../x", "{}/x", "..\\x", "C:x", "a/.. /x")),
        *(("x", x) for x in (tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE, tarfile.CHRTYPE)),
    ],
)
def test_an_archive_writes_only_plain_files_inside_its_folder(name, kind, tmp_path):
    with pytest.raises(InputError, match="cannot be unpacked"):
        unpack(tmp_path, name.format(tmp_path), kind)
    assert [x.name for x in tmp_path.iterdir()] == ["x.tar"]


def test_an_unusable_cache_names_the_way_out(tmp_path, monkeypatch):
    (cache := tmp_path / "cache").touch()
    monkeypatch.setenv("PATCHFACE_CACHE", str(cache))
    with pytest.raises(InputError, match="Set PATCHFACE_CACHE") as refusal:
        cache_folder("lfw")
    assert isinstance(refusal.value, OSError)  # training goes on without its file of faces
    with pytest.raises(InputError, match="Set PATCHFACE_CACHE"), open_store(cache / "x"):
        pass
    denied = [described(OSError(13, "Denied", str(x / "lock"))) for x in (cache, tmp_path)]
    assert ["PATCHFACE_CACHE" in x for x in denied] == [True, False]


def test_an_account_without_a_home_needs_the_cache_named(tmp_path, monkeypatch):
    monkeypatch.setattr("os.path.expanduser", lambda path: path)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("PATCHFACE_CACHE", str(tmp_path))
    assert cache_folder("lfw") == Path(tmp_path, "lfw")
    monkeypatch.delenv("PATCHFACE_CACHE")
    with pytest.raises(InputError, match="Name one in PATCHFACE_CACHE"):
        cache_folder("lfw")
