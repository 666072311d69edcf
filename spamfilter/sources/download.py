"""Downloads the SpamAssassin public corpus.

All five archives are extracted to a staging directory before any is installed. Each becomes one directory of
messages with a marker file. Other files in the output directory are not modified.
"""

import re
import shutil
import tempfile
import urllib.request
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from typing import IO

from spamfilter.errors import SourceError
from spamfilter.sources import archives
from spamfilter.sources.filesystem import PUBLIC_ARCHIVES, PUBLIC_MARKER

OFFICIAL_URL = "https://spamassassin.apache.org/old/publiccorpus/"
MAX_DOWNLOAD_BYTES = 20 * 2**20  # ten times the largest archive
TIMEOUT_SECONDS = 30
MARKER_TEXT = "From the Apache SpamAssassin public corpus. Too old to ready a model for live mail.\n"

type ProgressCallback = Callable[[str, int, int | None], None]  # archive name, received bytes, total bytes


def fetch_public_corpus(
    output_directory: Path, mirror: str = OFFICIAL_URL, on_progress: ProgressCallback | None = None
) -> Path:
    """Download from `mirror` the directories of the corpus that `output_directory` does not have yet."""
    base_url = mirror.rstrip("/")
    try:
        targets = {f"{base_url}/{name}": output_directory / stem for name, stem in PUBLIC_ARCHIVES.items()}
        missing = {url: target for url, target in targets.items() if not (target / PUBLIC_MARKER).exists()}
        for target in missing.values():
            if target.exists():
                raise SourceError(f"{target} already exists; move it, or choose another directory with --to")
        if missing:
            _install_archives(missing, output_directory, on_progress)
    except OSError as error:
        raise SourceError(f"cannot write to {output_directory}: {error.strerror}") from error
    return output_directory


def _install_archives(targets: dict[str, Path], root: Path, on_progress: ProgressCallback | None) -> None:
    existing_ancestor = next(path for path in (root, *root.absolute().parents) if path.exists())
    with tempfile.TemporaryDirectory(prefix=".fetch-", dir=existing_ancestor) as temporary_directory:
        staging_directory = Path(temporary_directory, "corpus")
        for url, target in targets.items():
            with tempfile.TemporaryFile(dir=temporary_directory) as file:
                try:
                    _download_archive(url, file, on_progress)
                    file.seek(0)
                    _extract_archive(file, staging_directory / target.name)
                except SourceError as error:
                    raise SourceError(f"cannot fetch {url}: {error}") from error
        if root.exists():
            for target in targets.values():
                (staging_directory / target.name).rename(target)
        else:
            root.parent.mkdir(parents=True, exist_ok=True)
            staging_directory.rename(root)


def _download_archive(url: str, file: IO[bytes], on_progress: ProgressCallback | None) -> None:
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            total_bytes = int(response.headers.get("Content-Length", 0)) or None
            while block := response.read(archives.HEAD_BYTES):
                file.write(block)
                if file.tell() > MAX_DOWNLOAD_BYTES:
                    raise SourceError(f"the download exceeds the limit of {MAX_DOWNLOAD_BYTES // 2**20} MB")
                if on_progress:
                    on_progress(url.rpartition("/")[2], file.tell(), total_bytes)
    except (OSError, HTTPException, ValueError) as error:
        raise SourceError(f"{getattr(error, 'reason', error)}; try again, or use --mirror") from error
    if total_bytes and file.tell() < total_bytes:
        raise SourceError(f"received only {file.tell():,} of {total_bytes:,} bytes; try again")


def _extract_archive(file: IO[bytes], directory: Path) -> None:
    directory.mkdir(parents=True)
    for path, content in archives.iter_members(archives.decode_stream(archives.Stream(file))):
        if not (match := re.fullmatch(rf"{directory.name}/(\w[\w.-]*)", path)):
            raise SourceError(f"archive member {path!r} is not part of the corpus")
        with (directory / match[1]).open("wb") as message_file:
            shutil.copyfileobj(content, message_file)
    if not any(directory.iterdir()):
        raise SourceError("the archive contains no messages")
    (directory / PUBLIC_MARKER).write_text(MARKER_TEXT)
