import sys
import time
from contextlib import ExitStack
from functools import cache, partial

import pytest

from harness.dovecot import HOST, PASSWORD, is_dovecot_available, run_dovecot
from spamfilter import Filter, cli
from spamfilter.apps.imap import training
from tests.apps.imap.messages import build_training_messages
from tests.apps.imap.proxy import run_proxy
from tests.support import skip_unless_ci


@pytest.fixture(scope="session")
def get_server():
    """Provide a function that returns the Dovecot of a profile, starting it on first use."""
    if not is_dovecot_available():
        skip_unless_ci("dovecot-imapd, openssl and root")
    with ExitStack() as stack:
        yield cache(lambda profile: stack.enter_context(run_dovecot(profile)))


@pytest.fixture
def run_cli(monkeypatch, capsys):
    """Provide a function that runs a command in this process, checks its status, and returns its output."""
    monkeypatch.setenv("SPAMFILTER_IMAP_PASSWORD", PASSWORD)
    monkeypatch.setattr(training, "FOLD_COUNT", 5)

    def run_cli(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["spamfilter", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            cli.main()
        stdout, stderr = capsys.readouterr()
        assert status is None or exit_info.value.code == status, stdout + stderr
        return stdout + stderr

    return run_cli


@pytest.fixture
def run_imap(run_cli):
    return partial(run_cli, "imap")


@pytest.fixture
def advance_days(monkeypatch):
    """Provide a function that advances the clock. Request it before any fixture that delivers mail."""
    get_real_time, day_offsets = time.time, [-365]  # Dovecot rejects a delivery date in the future
    monkeypatch.setattr(time, "time", lambda: get_real_time() + 86400 * sum(day_offsets))
    return day_offsets.append


@pytest.fixture
def server_profile():
    return "full"


@pytest.fixture
def proxy(get_server, server_profile):
    with run_proxy(get_server(server_profile)) as proxy:
        yield proxy


@pytest.fixture
def empty_user(get_server, server_profile, proxy):
    """Provide a user with empty mailboxes, whose `login_options` connect through the proxy."""
    user = get_server(server_profile).create_user()
    user.login_options = ["--host", HOST, "--port", proxy.port, "--user", user.name]
    user.login_options += ["--cafile", user.server.cafile]
    return user


@pytest.fixture
def user_with_mail(empty_user):
    """Provide a user with 70 messages in each of Junk and Archive."""
    empty_user.append_messages("Junk", *build_training_messages("spam"))
    empty_user.append_messages("Archive", *build_training_messages("ham"))
    return empty_user


@pytest.fixture
def user(user_with_mail, run_imap):
    """Provide `user_with_mail` after the first run."""
    run_imap(*user_with_mail.login_options)
    return user_with_mail


@pytest.fixture
def find_account_files(isolated_home):
    return lambda pattern: list(isolated_home.glob(f"**/imap/*/{pattern}"))


@pytest.fixture
def get_class_counts():
    """Provide a function that returns the default model's ham and spam counts."""

    def get_class_counts():
        with Filter() as spam_filter:
            summary = spam_filter.summary()
        return summary["ham"], summary["spam"]

    return get_class_counts


@pytest.fixture
def get_labels():
    """Provide a function that returns labels by subject, but the first run's. Corrections are uppercase."""

    def get_labels():
        with Filter() as spam_filter:
            return {
                sample.subject: sample.label.upper() if sample.correction else sample.label
                for sample in spam_filter.learned()
                if sample.correction or not sample.subject.startswith("old")
            }

    return get_labels
