"""Other people's model files: from the user's own copy, the cache, or Hugging Face."""

import logging
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from patchface.files.cache import cache_folder, check_download, file_digest
from patchface.files.errors import InputError

log = logging.getLogger(__name__)


class DownloadError(InputError):
    pass


@dataclass(frozen=True)
class PublishedFile:
    title: str
    repository: str
    path: str
    """Within the repository."""
    sha256: str
    folder: str
    """Of the cache."""

    @property
    def address(self) -> str:
        return f"https://huggingface.co/{self.repository}/resolve/main/{self.path}"

    def fetch(self) -> Path:
        """A copy that has the checksum. PATCHFACE_MODELS is looked in first."""
        name, models = Path(self.path).name, os.environ.get("PATCHFACE_MODELS")
        if models and (own := Path(models, name).expanduser()).is_file():
            if file_digest(own) != self.sha256:
                raise InputError(f"{own} is not the published file, which is {self.address}")
            return own
        kept = cache_folder(self.folder) / name
        if not (kept.is_file() and file_digest(kept) == self.sha256):
            self._download(kept)
        return kept

    def _download(self, kept: Path) -> None:
        from huggingface_hub import hf_hub_download

        log.info(
            "Downloading %s from %s\nIts SHA-256 is %s.", self.title, self.address, self.sha256
        )
        with tempfile.TemporaryDirectory(prefix=".", dir=kept.parent) as scratch:
            try:
                file = hf_hub_download(self.repository, self.path, local_dir=scratch, token=False)
            except Exception as error:  # the client's errors have no common base
                raise DownloadError(
                    f"Could not download {self.title}: {type(error).__name__}. Fetch "
                    f"{self.address} into {kept.parent}, or into a folder that PATCHFACE_MODELS "
                    "names."
                ) from None
            check_download(Path(file), self.sha256, self.address)
            Path(file).replace(kept)
