import io
import tarfile
from collections import Counter

import pytest

from spamfilter.errors import SourceError
from spamfilter.sources import read
from spamfilter.sources.download import fetch_public_corpus
from spamfilter.sources.filesystem import PUBLIC_ARCHIVES

LAST_ARCHIVE = "20050311_spam_2.tar.bz2"


def write_archive(path, member):
    with tarfile.open(path, "w:bz2") as archive:
        info = tarfile.TarInfo(member)
        info.size = 12
        archive.addfile(info, io.BytesIO(b"Subject: hi\n"))


@pytest.fixture
def document_root(tmp_path_factory):
    directory = tmp_path_factory.mktemp("document_root")
    for name, directory_name in PUBLIC_ARCHIVES.items():
        write_archive(directory / name, f"{directory_name}/00001.abc")
    return directory


@pytest.fixture
def mirror(document_root, serve_directory):
    return serve_directory(document_root)


def test_public_corpus_reads_identically_archived_and_fetched(
    public_archive_directory, serve_directory, tmp_path
):
    fetched = fetch_public_corpus(tmp_path / "new/corpus", serve_directory(public_archive_directory))
    for source in (public_archive_directory, fetched):
        counts = Counter((mail.label, mail.public) for mail in read(source, corpus=True))
        assert counts == {("ham", True): 4150, ("spam", True): 1896}


def test_fetch_is_idempotent_and_preserves_other_files(mirror, tmp_path):
    (tmp_path / "mine.eml").write_text("Subject: mine\n")
    progress_events = []

    def record_progress(name, received_bytes, total_bytes):
        progress_events.append((name, received_bytes == total_bytes))

    for _ in range(2):
        fetch_public_corpus(tmp_path, mirror, record_progress)
    assert progress_events == [(name, True) for name in PUBLIC_ARCHIVES]
    assert [mail.public for mail in read(tmp_path)] == [False] + [True] * 5
    assert [mail.public for mail in read(tmp_path / "spam/00001.abc")] == [True]


def test_existing_directory_is_not_replaced(mirror, tmp_path):
    (tmp_path / "spam").mkdir()
    with pytest.raises(SourceError, match="already exists"):
        fetch_public_corpus(tmp_path, mirror)
    assert list(tmp_path.rglob("*")) == [tmp_path / "spam"]


@pytest.mark.parametrize(
    "corrupt_archive",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(path.read_bytes()[:-5]),
        lambda path: path.write_text("<html>Please sign in</html>"),
        lambda path: write_archive(path, "spam_2/../../../outside"),
    ],
)
def test_failed_fetch_leaves_no_files(document_root, mirror, tmp_path, corrupt_archive):
    corrupt_archive(document_root / LAST_ARCHIVE)
    with pytest.raises(SourceError, match=LAST_ARCHIVE):
        fetch_public_corpus(tmp_path / "corpus", mirror)
    assert not any(tmp_path.iterdir())
