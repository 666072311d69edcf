"""Measure `spamfilter serve` beside rspamd's Bayes classifier, `spamd -L` and bogofilter.

    python -m benchmarks.server [TABLE]...

Every filter trains on the stream's first messages and classifies the next ones, over unix sockets. The
filters' runs are interleaved, so that a change in load affects them all. Run it as root, which spamd needs in
order to become `nobody`. Without spamd its row is omitted.
"""

import os
import random
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import cycle, islice
from pathlib import Path
from statistics import mean, median, quantiles
from tempfile import TemporaryDirectory, mkdtemp

from benchmarks.daemons import (
    build_http_request,
    build_spamd_request,
    run_daemon,
    run_redis,
    run_rspamd,
    send_requests,
    stream_responses,
)
from benchmarks.peers import run_bogofilter
from benchmarks.streams import SPAMFILTER, load_stream, parse_documents
from benchmarks.tables import create_parser, print_table
from spamfilter import Filter, Mail
from spamfilter.store import open_store
from spamfilter.training.operations import train_documents
from spamfilter.training.refit import refit_model
from spamfilter.training.trainer import Trainer
from spamfilter.training.transaction import ModelTransaction

CORE_COUNT = os.cpu_count() or 1
TRAINING_COUNT, TEST_COUNT = 2000, 2000
SPAMD_TRAINING_COUNT = 220  # per class; spamd enables its Bayes rules at 200
SPAMD_TEST_COUNT = 32
FILTER_RUNS_PER_ROUND = 4  # of `spamfilter filter`, which starts an interpreter each time
ROUND_COUNT, CLIENT_COUNT = 5, 8
USER_COUNT, SAMPLES_PER_USER = 10_000, 3
MULTI_USER_TRAINING_SET_MB = 200  # enough for all users' samples
ENDURANCE_CLIENT_COUNT, ENDURANCE_REQUEST_COUNT, REQUESTS_PER_TELL = 200, 100_000, 200


def build_tell_request(mail: Mail) -> bytes:
    return build_spamd_request("TELL", mail.raw, f"Message-class: {mail.label}\r\nSet: local\r\n")


def train_as_users(model_path: Path, mails: list[Mail], user_count: int) -> None:
    """Train a few of `mails` as each user's corrections, in one transaction, which is faster than TELLs."""
    documents = parse_documents(mail._replace(public=False, sure=True) for mail in mails)

    def train_users(transaction: ModelTransaction) -> None:
        transaction.defer_refit = True
        transaction.prepare_rows([document.normalized_text for document in documents])
        rng = random.Random(0)
        for user in map(str, range(user_count)):
            train_documents(transaction, rng.sample(documents, SAMPLES_PER_USER), user)
        refit_model(transaction)

    with closing(open_store(model_path)) as store:
        Trainer(store, {"ledger_mb": MULTI_USER_TRAINING_SET_MB}).run_transaction(train_users)


@contextmanager
def run_spamfilter(directory: Path, mails: list[Mail], user_count: int = 0) -> Iterator[tuple[Path, int]]:
    """Serve a model of `mails`, and yield the server's socket path and process id."""
    socket_path = Path(mkdtemp(dir=directory)) / "serve.sock"
    model_path = socket_path.with_name("model.sqlite")
    with Filter(model_path) as spam_filter:
        spam_filter.learn_all(mail._replace(public=False) for mail in mails)
    if user_count:
        train_as_users(model_path, mails, user_count)
    options = ["--model", model_path, "--socket", socket_path, "--allow-tell"]
    with run_daemon(socket_path, SPAMFILTER, "serve", *options) as pid:
        yield socket_path, pid


@contextmanager
def run_trained_rspamd(directory: Path, mails: list[Mail]) -> Iterator[tuple[Path, Path]]:
    """Yield the sockets of two rspamd servers on one Redis: with one worker, and with one per core."""
    redis_path = directory / "redis.sock"
    with run_redis(redis_path), run_rspamd(redis_path) as single, run_rspamd(redis_path, CORE_COUNT) as multi:
        requests = (build_http_request(f"/learn{mail.label}", mail.raw) for mail in mails)
        send_requests(multi, requests, CORE_COUNT)
        yield single, multi


@contextmanager
def run_spamd(directory: Path, mails: list[Mail]) -> Iterator[Path]:
    """Run spamd with all its local rules, trained on just enough of `mails`, and yield its socket path."""
    home, socket_path = directory / "spamd", directory / "spamd.sock"
    home.mkdir()
    shutil.chown(home, "nobody")
    directory.chmod(0o711)
    options = ["-L", "-x", "-u", "nobody", "--allow-tell", "-s", "stderr", "-H", home]
    options += ["--socketpath", socket_path, f"--cf=bayes_path {home}/bayes", "--cf=bayes_auto_learn 0"]
    with run_daemon(socket_path, "spamd", *options):
        for label in ("ham", "spam"):
            batch = [mail for mail in mails if mail.label == label][:SPAMD_TRAINING_COUNT]
            send_requests(socket_path, map(build_tell_request, batch))
        yield socket_path


def measure_resident_megabytes(pid: int) -> float:
    """Measure process `pid` and its children. A shared page counts once for each process."""
    page_count = 0
    for process_id in [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]:
        with suppress(OSError):  # an idle worker may exit meanwhile
            page_count += int(Path(f"/proc/{process_id}/statm").read_text().split()[1])
    return page_count * os.sysconf("SC_PAGE_SIZE") / 1e6


def measure_descendant_cpu_seconds(pid: int) -> float:
    """Sum the CPU time of all descendants of `pid`, including those that they have reaped."""
    seconds = 0.0
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        with suppress(OSError):  # an idle worker may exit meanwhile
            fields = Path(f"/proc/{child}/stat").read_text().rpartition(")")[2].split()
            seconds += sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")  # utime to cstime
            seconds += measure_descendant_cpu_seconds(int(child))
    return seconds


def measure_throughput(title: str, socket_path: Path, requests: list[bytes]) -> tuple[float, float]:
    """Return the responses per second and the servers' CPU ms for each, after checking the responses."""
    start_time, start_cpu_seconds = time.perf_counter(), measure_descendant_cpu_seconds(os.getpid())
    responses = send_requests(socket_path, requests, CLIENT_COUNT)
    rate = len(responses) / (time.perf_counter() - start_time)
    cpu_seconds = measure_descendant_cpu_seconds(os.getpid()) - start_cpu_seconds
    spam_marker = b'"BAYES_SPAM"' if requests[0].startswith(b"POST") else b"Spam: True"
    assert all(b"OK\r\n" in response[:30] for response in responses), f"{title} rejected a request"
    assert any(spam_marker in response for response in responses), f"{title} found no spam"
    return rate, 1000 * cpu_seconds / len(responses)


def print_throughput(directory: Path, training_set: list[Mail], test_set: list[Mail]) -> None:
    posts = [build_http_request("/checkv2", mail.raw) for mail in test_set]
    no_users = [""] * len(test_set)
    users = [f"User: {user}\r\n" for user in random.Random(0).sample(range(USER_COUNT), len(test_set))]

    def build_requests(verb: str, headers: list[str] = no_users) -> list[bytes]:
        pairs = zip(test_set, headers, strict=True)
        return [build_spamd_request(verb, mail.raw, header) for mail, header in pairs]

    with ExitStack() as stack:
        single_user, _ = stack.enter_context(run_spamfilter(directory, training_set))
        multi_user, pid = stack.enter_context(run_spamfilter(directory, training_set, USER_COUNT))
        single_worker, multi_worker = stack.enter_context(run_trained_rspamd(directory, training_set))
        workloads = {
            "rspamd's Bayes, one worker": (single_worker, posts),
            "rspamd's Bayes, a worker per core": (multi_worker, posts),
            "`serve`, `CHECK`: the verdict": (single_user, build_requests("CHECK")),
            "`serve`, `PROCESS`: the message with its report": (single_user, build_requests("PROCESS")),
            f"`serve` with {USER_COUNT:,} users, `CHECK`": (multi_user, build_requests("CHECK", users)),
            f"`serve` with {USER_COUNT:,} users, `PROCESS`": (multi_user, build_requests("PROCESS", users)),
        }
        if shutil.which("spamd"):
            spamd = stack.enter_context(run_spamd(directory, training_set))
            workloads["`spamd -L`, `CHECK`"] = spamd, build_requests("CHECK")[:SPAMD_TEST_COUNT]
        rounds = [
            [measure_throughput(title, *workload) for title, workload in workloads.items()]
            for _ in range(ROUND_COUNT)
        ]
        print(f"With {USER_COUNT:,} users, serve takes {measure_resident_megabytes(pid):,.0f} MB.")
    medians = [list(map(median, zip(*results, strict=True))) for results in zip(*rounds, strict=True)]
    rows = [
        [title, f"{rate:,.0f}", *(f"{rate / baseline:.2f}" for baseline, _ in medians[:2]), f"{cpu_ms:.2f}"]
        for title, (rate, cpu_ms) in zip(workloads, medians, strict=True)
    ]
    header = [
        f"{CLIENT_COUNT} concurrent clients",
        "messages/s",
        "÷ first row",
        "÷ second row",
        "CPU ms each",
    ]
    print_table(header, rows)


def print_latency(directory: Path, training_set: list[Mail], test_set: list[Mail]) -> None:
    for mail in training_set:
        run_bogofilter(directory, "-s" if mail.label == "spam" else "-n", stdin=mail.raw)
    with run_spamfilter(directory, training_set) as (socket_path, _):
        bogofilter = ["bogofilter", "-C", "-d", directory]
        spamc = ["spamc", "-F", os.devnull, "-x", "-U", socket_path]
        commands = {
            "`bogofilter -p`": [*bogofilter, "-p", "-e"],
            "`spamc`, to `serve`": spamc,
            "`bogofilter -T`: the verdict only": [*bogofilter, "-T", "-e"],
            "`spamc -c`, to `serve`: the verdict only": [*spamc, "-c"],
            "`spamc -V`: starting spamc, with no mail": ["spamc", "-V"],
            "`spamfilter filter`": [SPAMFILTER, "filter", "--model", socket_path.with_name("model.sqlite")],
        }
        latencies_ms: dict[str, list[float]] = {title: [] for title in commands}
        for title, command in [*commands.items()] * ROUND_COUNT:
            offset = len(latencies_ms[title])
            run_count = FILTER_RUNS_PER_ROUND if command[0] == SPAMFILTER else len(test_set) // ROUND_COUNT
            for mail in test_set[offset : offset + run_count]:
                start_time = time.perf_counter()
                result = subprocess.run(command, input=mail.raw, stdout=subprocess.PIPE)
                latencies_ms[title].append(1000 * (time.perf_counter() - start_time))
                assert result.returncode <= 1 and result.stdout, f"{title} failed: status {result.returncode}"
    rows = [[title, f"{median(values):.2f}", f"{mean(values):.2f}"] for title, values in latencies_ms.items()]
    print_table(["one message, a whole process", "median ms", "mean ms"], rows)


def generate_mixed_requests(mails: list[Mail]) -> Iterator[bytes]:
    verbs = cycle(["PROCESS", "CHECK", "REPORT"])
    for index, mail in enumerate(islice(cycle(mails), ENDURANCE_REQUEST_COUNT)):
        if index % REQUESTS_PER_TELL:
            yield build_spamd_request(next(verbs), mail.raw)
        else:
            yield build_tell_request(mails[index // REQUESTS_PER_TELL])


def print_endurance(directory: Path, training_set: list[Mail], test_set: list[Mail]) -> None:
    rows, request_count, success_count, trained_count = [], 0, 0, 0
    with run_spamfilter(directory, training_set) as (socket_path, pid):
        responses = stream_responses(socket_path, generate_mixed_requests(test_set), ENDURANCE_CLIENT_COUNT)
        for _ in range(ROUND_COUNT):
            start_time, latencies_ms = time.perf_counter(), []
            for response, seconds in islice(responses, ENDURANCE_REQUEST_COUNT // ROUND_COUNT):
                request_count += 1
                success_count += response.startswith(b"SPAMD/1.1 0 EX_OK")
                trained_count += b"DidSet" in response[:30]
                latencies_ms.append(1000 * seconds)
            rate = len(latencies_ms) / (time.perf_counter() - start_time)
            values = [request_count, success_count, trained_count, rate, median(latencies_ms)]
            values += [quantiles(latencies_ms, n=100)[-1], measure_resident_megabytes(pid)]
            rows.append([f"{value:,.0f}" for value in values])
    header = ["requests", "succeeded", "trained", "per second", "median ms", "99th percentile ms", "MB"]
    print_table(header, rows)


def main() -> None:
    tables = {"throughput": print_throughput, "latency": print_latency, "endurance": print_endurance}
    arguments = create_parser(__doc__, tables).parse_args()
    mails = load_stream("spamassassin")[: TRAINING_COUNT + TEST_COUNT]
    print(f"{CORE_COUNT} cores, load {os.getloadavg()[0]:.1f} at the start\n", flush=True)
    for name in arguments.tables:
        with TemporaryDirectory() as directory:
            tables[name](Path(directory), mails[:TRAINING_COUNT], mails[TRAINING_COUNT:])


if __name__ == "__main__":
    main()
