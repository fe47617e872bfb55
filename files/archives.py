"""Unpacking an archive that is not trusted."""

import shutil
import tarfile
from pathlib import Path, PureWindowsPath

from patchface.files.errors import InputError


def unpack_tar(archive: Path, folder: Path) -> None:
    """Write its plain files below the empty `folder`, without their owners and permissions.

    This is stricter than `extractall`, whose filter lets links through.
    """
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                # Windows reads the most into a name: a drive, a stream, and either kind of slash.
                name = PureWindowsPath(member.name)
                if name.anchor or ":" in member.name or any(not x.strip(". ") for x in name.parts):
                    raise tarfile.TarError(f"{member.name!r} leads outside its folder")
                if member.isdir():
                    continue
                if not (member.isfile() and (content := tar.extractfile(member))):
                    raise tarfile.TarError(f"{member.name!r} is not a plain file")
                path = folder.joinpath(*name.parts)
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
    except (tarfile.TarError, EOFError) as error:
        raise InputError(f"{archive} cannot be unpacked: {error}.") from None
