import pytest

from tests.apps.spamd.support import Server
from tests.apps.synthetic_mail import train_model
from tests.support import SPAMFILTER


@pytest.fixture
def start_server(tmp_path, monkeypatch):
    """Return a factory of servers in a directory with a `model`. Relative paths keep socket names short."""
    monkeypatch.chdir(tmp_path)
    train_model("model")
    servers = []

    def start_process(*options, address_options=("--socket", "socket"), program=(SPAMFILTER,)):
        servers.append(Server(program, "--workers", "1", *address_options, *options))
        return servers[-1]

    yield start_process
    for server in servers:
        server.process.terminate()
        server.process.wait(60)
        assert "Traceback" not in server.log
