import hashlib

import pytest

from patchface import InputError
from patchface.files.cache import download
from patchface.files.writing import exclusive, new_folder, write_pieces


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def pieces():
        yield b"new"
        raise OSError("No space left on device")

    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="No space"):
        write_pieces(tmp_path / "file", pieces())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]


def test_a_new_folder_never_replaces_one_with_files(tmp_path):
    (tmp_path / "mine").touch()
    with pytest.raises(InputError, match="already exists"), new_folder(tmp_path):
        pass


def test_a_second_holder_of_a_lock_is_refused(tmp_path):
    lock = tmp_path / "lock"
    with exclusive(lock), pytest.raises(InputError, match="Another patchface"), exclusive(lock):
        pass


def test_only_a_download_with_the_right_checksum_is_kept(tmp_path):
    (tmp_path / "remote").write_bytes(b"content")
    url, local = (tmp_path / "remote").as_uri(), tmp_path / "cache/local"
    with pytest.raises(InputError, match="checksum"):
        download(url, "0" * 64, local)
    assert not any(local.parent.iterdir())
    assert download(url, hashlib.sha256(b"content").hexdigest(), local).read_bytes() == b"content"
