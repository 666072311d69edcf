"""The `serve` command."""

import sys
from pathlib import Path
from typing import Annotated

from spamfilter.cli.inputs import create_filter
from spamfilter.cli.options import ModelOption, create_option
from spamfilter.errors import SettingError, SpamfilterError
lazy from spamfilter.apps.spamd.server import run_server


def serve_spamd(
    model: ModelOption = None,
    socket_path: Annotated[
        Path | None, create_option("--socket", "A unix socket, for its owner and group.", metavar="PATH")
    ] = None,
    port: Annotated[
        int | None,
        create_option("--port", "A TCP port, open to every local account.", metavar="N", min=0, max=65535),
    ] = None,
    host: Annotated[
        str | None, create_option("--host", "The port's address. Default: loopback.", metavar="ADDRESS")
    ] = None,
    allow_tell: Annotated[bool, create_option("--allow-tell", "Let every client train the model.")] = False,
    timeout_seconds: Annotated[
        int, create_option("--timeout", "A client's idle timeout. Default: 300.", metavar="SECONDS", min=1)
    ] = 300,
    worker_count: Annotated[
        int | None,
        create_option("--workers", "Default: one more than the cores, up to 5.", metavar="N", min=1),
    ] = None,
    aliases_path: Annotated[
        Path | None, create_option("--aliases", "Users' aliases, as in /etc/aliases.", metavar="FILE")
    ] = None,
    metrics_port: Annotated[
        int | None,
        create_option("--metrics", "Serve Prometheus metrics on loopback.", metavar="PORT", min=0, max=65535),
    ] = None,
) -> None:
    """Serve the spamd protocol, for spamc, Exim and spamass-milter.

    Without --socket or --port, it listens on a unix socket that only you can use, and prints its path.

    Example: spamfilter serve, then: spamc -U ~/.local/share/spamfilter/spamd.sock < message.eml
    """
    if sys.platform == "win32":
        raise SpamfilterError("serve does not run on Windows; run it under WSL, or use `filter` or `imap`")
    if host is not None and port is None:
        raise SettingError(f"--host {host} needs --port; spamd's usual port is 783")
    with create_filter(model, workers=1, create=False, weigh_later=True) as spam_filter:
        run_server(
            spam_filter,
            socket_path=socket_path,
            host=host,
            port=port,
            allow_tell=allow_tell,
            timeout_seconds=timeout_seconds,
            worker_count=worker_count,
            aliases_path=aliases_path,
            metrics_port=metrics_port,
        )
