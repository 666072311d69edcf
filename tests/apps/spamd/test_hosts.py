"""Several servers that share one model, and the recipes of docs/hosts.md."""

import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from threading import Event
from urllib.parse import quote

import pytest

from harness.mail_host import MailHost
from harness.postgres import BIN_DIRECTORY, PASSWORD
from harness.waiting import wait_until
from spamfilter import Filter
from spamfilter.store.postgres.replication import POLL_INTERVAL_SECONDS
from tests.apps.synthetic_mail import build_message, train_model
from tests.store.support import require_empty_cluster
from tests.support import ROOT, SPAMFILTER, run_command

UNSEEN_MESSAGE = b"Subject: zeppelin\n\nzeppelin hangar mooring helium gondola\n"
REFIT_LOG_LINE = "refitted the sample weights"


@pytest.fixture
def cluster():
    return require_empty_cluster()


@pytest.fixture
def start_hosts(tmp_path_factory):
    hosts = []

    def start_group(host_count, *options, **popen):
        new_hosts = [
            MailHost(tmp_path_factory.mktemp("h"), "--workers=2", *options, **popen)
            for _ in range(host_count)
        ]
        hosts.extend(new_hosts)
        return [host.wait_until_listening() for host in new_hosts]

    yield start_group
    for host in hosts:
        host.stop()
    for host in hosts:
        assert "Traceback" not in host.log and PASSWORD not in host.log


def get_report(host, raw=UNSEEN_MESSAGE, user=None):
    reply = host.send_request("REPORT", raw, user=user)
    assert reply.startswith(b"SPAMD/1.1 0 "), host.log
    return reply


def test_servers_keep_classifying_and_lose_no_sample_across_database_crashes(cluster, start_hosts):
    hosts = start_hosts(3, "--model", train_model(cluster.url))
    acknowledged, deferred, seeds, stop_event = [], [], count(), Event()

    def train_repeatedly(host, user):
        while not stop_event.wait(0.02):
            seed = next(seeds)
            label = ("ham", "spam")[seed % 2]
            sample = user, build_message(label, seed), label
            (acknowledged if host.send_tell(*sample[1:], user) else deferred).append(sample)

    def classify_repeatedly(host):
        while not stop_event.wait(0.02):
            for user in (None, "ann", "stranger"):
                assert b"X-Spam-Flag: YES" in host.send_request(
                    "PROCESS", build_message("spam", 999), user=user
                ), host.log

    def wait_for_more(samples):
        initial_count = len(samples)
        wait_until(lambda: len(samples) > initial_count + 10)

    with ThreadPoolExecutor(6) as threads:
        clients = [*map(threads.submit, [train_repeatedly] * 3, hosts, ["ann", "bob", None], strict=True)]
        clients += [threads.submit(classify_repeatedly, host) for host in hosts]
        try:
            for _ in range(2):
                wait_for_more(acknowledged)
                cluster.kill()
                wait_for_more(deferred)
                wait_until(lambda: all(host.log.count("cannot reach") for host in hosts))
                cluster.start()
            wait_for_more(acknowledged)
        finally:
            stop_event.set()
    for client in clients:
        client.result()

    with Filter(cluster.url) as model:
        for user, raw, label in acknowledged:
            assert list(model.for_user(user).get_labels([model.compute_message_id(raw)]).values()) == [label]
        assert model.info(check=True)["live"]
        assert hosts[0].send_tell(UNSEEN_MESSAGE, "spam", "ann")
        wait_until(lambda: not model.is_refit_due())
        filtered = run_command("filter", "--model", cluster.url, "--user", "ann", stdin=UNSEEN_MESSAGE).stdout
    for host in hosts:
        wait_until(
            lambda host=host: host.send_request("PROCESS", UNSEEN_MESSAGE, user="ann").endswith(filtered)
        )
        assert "is reachable again" in host.log


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_refit_runs_once_and_after_reply(backend, cluster, start_hosts, tmp_path):
    model_name = train_model(cluster.url if backend == "postgres" else tmp_path / "model")
    hosts = start_hosts(2, "--model", model_name)
    with Filter(model_name) as model:
        with model._store.try_lock_refit():  # simulates a long refit on another host
            for seed in range(8):
                assert hosts[seed % 2].send_tell(build_message("spam", seed), "spam")
            assert model.is_refit_due()

        def train_and_check_refit():
            assert all(host.send_tell(build_message("ham"), "ham") for host in hosts)
            return any(REFIT_LOG_LINE in host.log for host in hosts)

        wait_until(train_and_check_refit)
        assert not model.is_refit_due()
        assert model.info(check=True).items() >= {"ham": 61, "spam": 68}.items()
    assert sum(host.log.count(REFIT_LOG_LINE) for host in hosts) == 1


def test_mail_is_deferred_until_database_is_first_reachable(cluster, start_hosts):
    train_model(cluster.url)
    cluster.kill()
    [host] = start_hosts(1, "--model", cluster.url)
    assert host.send_request("CHECK", UNSEEN_MESSAGE).startswith(b"SPAMD/1.0 75 ")
    assert (
        run_command("filter", "--model", cluster.url, stdin=UNSEEN_MESSAGE, status=75).stdout
        == UNSEEN_MESSAGE
    )
    cluster.start()
    wait_until(lambda: b"Spam: True" in host.send_request("CHECK", build_message("spam")))


def test_idle_host_replicates_samples_before_outage(cluster, start_hosts):
    def has_polled_repeatedly():
        """Check for four more transactions: one in progress, a poll, the replication, and the next poll."""
        query = "SELECT query_start FROM pg_stat_activity WHERE usename = 'spamfilter' AND state = 'idle'"
        start_times.update(cluster.execute(f"{query} AND application_name = 'idle_host'"))
        return len(start_times) >= 4

    start_times = set()
    [busy_host] = start_hosts(1, "--model", train_model(cluster.url))
    [idle_host] = start_hosts(1, "--model", f"{cluster.url}&application_name=idle_host")
    before = get_report(busy_host)
    assert busy_host.send_tell(UNSEEN_MESSAGE, "spam")
    wait_until(has_polled_repeatedly)
    assert POLL_INTERVAL_SECONDS <= 0.5  # the manual promises a lag of at most one second
    cluster.kill()
    assert get_report(idle_host) == get_report(busy_host) != before


class HostsManual:
    """The code blocks of docs/hosts.md, with the test cluster's socket as the database host."""

    def __init__(self, cluster, directory):
        text = (ROOT / "docs" / "hosts.md").read_text()
        for documented_value, test_value in {
            "db.example.org": quote(str(cluster.directory), safe=""),
            "/var/lib/spamfilter": str(directory),
            "/var/backups": str(directory),
            "a-long-password": PASSWORD,
        }.items():
            text = text.replace(documented_value, test_value)
        self.blocks = dict(re.findall(r"^```\w*\n# (.*?)\n(.*?)^```", text, re.S | re.M))
        settings = dict(line.split("=") for line in self.blocks["/etc/spamfilter/database"].splitlines())
        path = os.pathsep.join([str(Path(SPAMFILTER).parent), str(BIN_DIRECTORY), os.environ["PATH"]])
        self.environment = {**os.environ, "PATH": path, "PGHOST": str(cluster.directory), **settings}

    def run_block(self, title, **variables):
        command = ["bash", "-e", "-o", "pipefail", "-c", self.blocks[title]]
        result = subprocess.run(command, env=self.environment | variables, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr


def test_documented_recipes_work(cluster, start_hosts, tmp_path):
    manual = HostsManual(cluster, tmp_path)
    cluster.execute("DROP DATABASE spamfilter WITH (FORCE)", "postgres")
    cluster.execute("DROP ROLE spamfilter", "postgres")
    manual.run_block("On the database's machine, as postgres", PGUSER="postgres")
    train_model(tmp_path / "model.sqlite")
    manual.run_block("Move the model in")
    first_host, second_host = start_hosts(2, env=manual.environment)

    initial_report = get_report(second_host)
    manual.run_block("Back up")
    manual.run_block("Back up with PostgreSQL's tools")
    assert first_host.send_tell(UNSEEN_MESSAGE, "spam")
    wait_until(lambda: get_report(second_host) != initial_report)
    manual.run_block("Restore")
    wait_until(lambda: get_report(first_host) == get_report(second_host) == initial_report)

    assert first_host.send_tell(UNSEEN_MESSAGE, "spam")
    wait_until(lambda: get_report(second_host) != initial_report)
    cluster.execute("DROP SCHEMA spamfilter CASCADE")
    manual.run_block("Restore into an empty database")
    wait_until(lambda: get_report(first_host) == get_report(second_host) == initial_report)

    manual.run_block("Before an upgrade")
    first_host.stop()
    assert second_host.send_tell(UNSEEN_MESSAGE, "spam")
    [first_host] = start_hosts(1, env=manual.environment)
    manual.run_block("After it")
    wait_until(lambda: get_report(first_host) == get_report(second_host) != initial_report)


def test_import_recipe_accepts_format_1_model(cluster, tmp_path):
    old_path = shutil.copy(ROOT / "tests/store/released/format-1.sqlite", tmp_path / "model.sqlite")
    HostsManual(cluster, tmp_path).run_block("Move the model in")
    with Filter(cluster.url) as imported_model, Filter(old_path) as original_model:
        assert imported_model.get_samples() == original_model.get_samples() != []
