import os
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler
from socketserver import TCPServer

import pytest
from hypothesis import HealthCheck, settings

from harness.corpora import CORPORA_VARIABLE, get_corpora_directory, read_stream
from spamfilter import Filter
from spamfilter.sources.filesystem import PUBLIC_ARCHIVES
from tests.support import build_mails, generate_messages

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=100,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated_home(tmp_path_factory, monkeypatch):
    """Keep every test away from the model and the settings of the person who runs it."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    for name in [name for name in os.environ if name.startswith(("XDG_", "SPAMFILTER_"))]:
        monkeypatch.delenv(name)
    return home


@pytest.fixture(scope="session")
def corpora():
    """Return the read-only directory of the labeled streams and the format samples."""
    return get_corpora_directory() or pytest.skip(f"needs the corpora in ${CORPORA_VARIABLE}")


@pytest.fixture(scope="session")
def public_stream(corpora):
    """Return the SpamAssassin corpus as (label, raw message) pairs."""
    return read_stream(corpora / "spamassassin")


@pytest.fixture(scope="session")
def public_archive_directory(corpora, tmp_path_factory):
    """Return a directory with the SpamAssassin corpus, packed under the published names."""
    directory = tmp_path_factory.mktemp("archives")
    for name, directory_name in PUBLIC_ARCHIVES.items():
        # The codec is detected by signature, and zstd is much faster than bzip2.
        with tarfile.open(directory / name, "w:zst") as archive:
            archive.add(corpora / "spamassassin" / directory_name, directory_name)
    return directory


@pytest.fixture
def serve_directory(monkeypatch):
    """Return a function that serves a directory on loopback until the test ends, and returns its URL."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    servers = []

    def start_server(directory):
        server = TCPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory))
        servers.append(server)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        return f"http://127.0.0.1:{server.server_address[1]}"

    yield start_server
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def small_model(tmp_path):
    """Return a ready model of generated mail."""
    with Filter(tmp_path / "model") as spamfilter:
        spamfilter.learn_all(build_mails(generate_messages(200)))
        yield spamfilter
