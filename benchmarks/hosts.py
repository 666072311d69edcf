"""Measure the load of several hosts on a shared PostgreSQL model, and the latency during a refit.

    python -m benchmarks.hosts [TABLE]...

It prints Markdown tables.
"""

import os
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.streams import MIXED_STREAMS, load_stream, remove_duplicates
from benchmarks.tables import create_parser, print_table
from harness.mail_host import MailHost
from harness.postgres import PostgresCluster
from spamfilter import Filter, Mail

DURATION_SECONDS = 10
HOST_COUNTS = (1, 3)
CLIENTS_PER_HOST = 8
TEST_COUNT, UNTRAINED_COUNT = 500, 1000  # messages kept out of the initial model
TELL_COUNT = 100
LAG_SAMPLE_COUNT = 20
USER_COUNT, SAMPLES_PER_USER = 10, 10


class Fixture(NamedTuple):
    """The same model in both stores, with mail that it has not been trained on."""

    cluster: PostgresCluster
    sqlite_path: str
    test_mails: list[Mail]
    untrained_mails: Iterator[Mail]


@contextmanager
def run_hosts(model: str, host_count: int) -> Iterator[list[MailHost]]:
    with ExitStack() as stack:
        hosts = []
        for _ in range(host_count):
            directory = Path(stack.enter_context(TemporaryDirectory()))
            hosts.append(MailHost(directory, "--model", model, "--workers=5"))
            stack.callback(hosts[-1].stop)
        yield [host.wait_until_listening() for host in hosts]


def get_user_name(index: int) -> str:
    return f"user{index % USER_COUNT}"


def time_request(send_request: Callable[..., object], *arguments: object) -> float:
    """Return the seconds that `send_request(*arguments)` takes. It must succeed."""
    start_time = time.monotonic()
    assert send_request(*arguments), f"{send_request.__name__} was deferred or got no response"
    return time.monotonic() - start_time


def measure_cpu_ms(cluster: PostgresCluster) -> float:
    """Measure the CPU time of all processes of `cluster`, including those that have exited."""
    cluster.execute("SELECT")
    time.sleep(0.1)
    stats = [Path(f"/proc/{pid}/stat").read_text().split() for pid in cluster.get_process_ids()]
    return 1000 * sum(int(ticks) for stat in stats for ticks in stat[13:17]) / os.sysconf("SC_CLK_TCK")


def select_number(cluster: PostgresCluster, expression: str) -> float:
    return float(cluster.execute(f"SELECT {expression}")[0][0])


def generate_load(hosts: list[MailHost], mails: list[Mail]) -> int:
    """Classify `mails` on all `hosts` for DURATION_SECONDS, and return the number of responses."""
    deadline = time.monotonic() + DURATION_SECONDS

    def run_client(host: MailHost) -> int:
        count = 0
        while time.monotonic() < deadline:
            response = host.send_request("PROCESS", mails[count % len(mails)].raw, user=get_user_name(count))
            assert b"X-Spam-Status" in response, f"the response has no verdict: {response[:80]!r}"
            count += 1
        return count

    with ThreadPoolExecutor(CLIENTS_PER_HOST * len(hosts)) as executor:
        return sum(executor.map(run_client, hosts * CLIENTS_PER_HOST))


def measure_classification(fixture: Fixture, hosts: list[MailHost], is_busy: bool) -> list[str]:
    cluster, message_count = fixture.cluster, 0
    commits = "xact_commit FROM pg_stat_database WHERE datname = 'spamfilter'"
    connections = "count(*) FROM pg_stat_activity WHERE application_name = 'spamfilter'"
    start_commits, start_cpu_ms = select_number(cluster, commits), measure_cpu_ms(cluster)
    if is_busy:
        message_count = generate_load(hosts, fixture.test_mails)
    else:
        time.sleep(DURATION_SECONDS)
    commit_count = select_number(cluster, commits) - start_commits
    cpu_ms = measure_cpu_ms(cluster) - start_cpu_ms
    rates = (f"{total / DURATION_SECONDS:,.0f}" for total in (message_count, commit_count, cpu_ms))
    title = f"{len(hosts)}, {'busy' if is_busy else 'idle'}"
    return [title, f"{select_number(cluster, connections):.0f}", *rates]


def print_classification(fixture: Fixture) -> None:
    rows = []
    for host_count in HOST_COUNTS:
        with run_hosts(fixture.cluster.url, host_count) as hosts:
            generate_load(hosts, fixture.test_mails)  # starts all workers
            rows += [measure_classification(fixture, hosts, is_busy) for is_busy in (False, True)]
    print_table(["hosts", "connections", "messages/s", "transactions/s", "CPU ms/s"], rows)


def measure_training(fixture: Fixture, hosts: list[MailHost]) -> list[str]:
    """Send TELL requests from one sequential client for each of `hosts`."""
    cluster, wal_offset = fixture.cluster, "pg_current_wal_lsn() - '0/0'"

    def run_client(host: MailHost, mails: list[Mail]) -> list[float]:
        return [
            time_request(host.send_tell, mail.raw, mail.label, get_user_name(index))
            for index, mail in enumerate(mails)
        ]

    batches = [list(islice(fixture.untrained_mails, TELL_COUNT // len(hosts))) for _ in hosts]
    start_cpu_ms, start_offset = measure_cpu_ms(cluster), select_number(cluster, wal_offset)
    start_time = time.monotonic()
    with ThreadPoolExecutor(len(hosts)) as executor:
        latencies = [seconds for batch in executor.map(run_client, hosts, batches) for seconds in batch]
    rate = len(latencies) / (time.monotonic() - start_time)
    cpu_ms = (measure_cpu_ms(cluster) - start_cpu_ms) / len(latencies)
    wal_kb = (select_number(cluster, wal_offset) - start_offset) / len(latencies) / 1e3
    median_ms = 1000 * median(latencies)
    return [str(len(hosts)), f"{rate:.1f}", f"{median_ms:.0f}", f"{cpu_ms:.0f}", f"{wal_kb:,.0f}"]


def measure_replication_lag(writer: MailHost, reader: MailHost, seed: int) -> float:
    """Return the seconds until `reader` knows the tokens of a message that `writer` has trained."""
    raw = b"Subject: a\n\n" + random.Random(seed).randbytes(80).hex(" ", 4).encode()
    old_report = reader.send_request("REPORT", raw, user="user0")
    assert writer.send_tell(raw, "spam", "user0"), "the TELL was deferred"
    start_time = time.monotonic()
    while (
        b"knows none" in (report := reader.send_request("REPORT", raw, user="user0")) or report == old_report
    ):
        time.sleep(0.01)  # finer than wait_until, as the wait is the measurement
    return time.monotonic() - start_time


def print_training(fixture: Fixture) -> None:
    rows = []
    for host_count in HOST_COUNTS:
        with run_hosts(fixture.cluster.url, host_count) as hosts:
            generate_load(hosts, fixture.test_mails)  # starts all workers
            rows.append(measure_training(fixture, hosts))
            if host_count == HOST_COUNTS[-1]:
                lags = [
                    measure_replication_lag(hosts[0], hosts[-1], seed) for seed in range(LAG_SAMPLE_COUNT)
                ]
    print_table(["hosts", "TELLs/s", "median ms", "CPU ms per TELL", "WAL kB per TELL"], rows)
    print(f"\nReplication lag to another host: median {median(lags):.2f} s, maximum {max(lags):.2f} s.")
    for table in ("log", "own"):
        row_bytes = select_number(fixture.cluster, f"avg(length(tokens)) FROM spamfilter.{table}")
        print(f"A row of {table} has {row_bytes / 1e3:.0f} kB.")


def measure_refit(fixture: Fixture, model: str) -> list[str]:
    """Make a refit of `model` due, and measure its duration and the slowest requests meanwhile."""
    with Filter(model) as spam_filter:
        used_megabytes = spam_filter.summary()["ledger_used_mb"]
    with Filter(model, ledger_mb=0.999 * used_megabytes, weigh_later=True) as spam_filter:
        spam_filter.store_settings()
    with run_hosts(model, 2) as hosts, ThreadPoolExecutor(1) as executor:

        def send_check(mail: Mail) -> bytes:
            return hosts[1].send_request("CHECK", mail.raw)

        def send_tell(mail: Mail) -> bool:
            return hosts[0].send_tell(mail.raw, mail.label, "user0")

        def measure_max_latency(send: Callable, mails: Iterator[Mail], interval_seconds: float) -> float:
            latencies = []
            while not any("refitted the sample weights" in host.log for host in hosts):
                latencies.append(time_request(send, next(mails)))
                time.sleep(interval_seconds)
            return max(latencies + [time_request(send, mail) for mail in islice(mails, 3)])

        start_time = time.monotonic()
        check_future = executor.submit(measure_max_latency, send_check, cycle(fixture.test_mails), 0.02)
        tell_seconds = measure_max_latency(send_tell, fixture.untrained_mails, 0.3)
        durations = time.monotonic() - start_time, tell_seconds, check_future.result()
    return [f"{seconds:.2f}" for seconds in durations]


def print_refit(fixture: Fixture) -> None:
    models = {"SQLite": fixture.sqlite_path, "PostgreSQL": fixture.cluster.url}
    rows = [[title, *measure_refit(fixture, model)] for title, model in models.items()]
    print_table(["store", "refit, s", "slowest TELL, s", "slowest CHECK, s"], rows)


def create_fixture(directory: Path) -> Fixture:
    mails = iter(remove_duplicates(load_stream(*MIXED_STREAMS)))
    test_mails = list(islice(mails, TEST_COUNT))
    untrained_mails = iter(list(islice(mails, UNTRAINED_COUNT)))
    cluster, sqlite_path = PostgresCluster(), str(directory / "model.sqlite")
    with Filter(sqlite_path, workers=-1) as spam_filter:
        spam_filter.learn_all(mails)
        for index, mail in enumerate(islice(untrained_mails, SAMPLES_PER_USER * USER_COUNT)):
            spam_filter.for_user(get_user_name(index)).learn(mail.raw, mail.label)
        spam_filter.copy_to(cluster.url)
        summary = spam_filter.summary()
    cluster.execute("ANALYZE")
    count_bytes = select_number(cluster, "sum(length(tokens)) FROM spamfilter.counts")
    print(
        f"{summary['ham'] + summary['spam']:,} messages, "
        f"a training set of {summary['ledger_used_mb']:.0f} MB, counts of {count_bytes / 1e6:.0f} MB"
    )
    return Fixture(cluster, sqlite_path, test_mails, untrained_mails)


def main() -> None:
    tables = {"classification": print_classification, "training": print_training, "refit": print_refit}
    arguments = create_parser(__doc__, tables).parse_args()
    with TemporaryDirectory() as directory:
        fixture = create_fixture(Path(directory))
        for name in arguments.tables:
            tables[name](fixture)


if __name__ == "__main__":
    main()
