"""Time whole processes of spamfilter and its peers:  python -m benchmarks.speed [--runs N] [TABLE]...

It needs Linux, bogofilter, spamassassin, and about 4 GB of free disk space.
"""

import copy
import os
import random
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import chdir, closing, suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks import streams
from benchmarks.streams import generate_variants, load_stream, remove_duplicates, write_maildir, write_mbox
from benchmarks.tables import create_parser, print_table
from spamfilter import Filter, Mail
from spamfilter.model.storage import ChangeSet
from spamfilter.store import open_store

HTML_STREAMS = ("inbox", "modern")
LARGE_TRAINING_COUNT = 250_000
LARGE_EVALUATION_COUNT = 40_000
MIXED_SAMPLE_BYTES = 75e6  # an upper bound on the training set that all of MIXED_STREAMS makes
SITE_SAMPLE_COUNT = 2000
USER_SAMPLE_COUNTS = (400, 4000)
CORRECTION_COUNT = 25
MEMORY_POLL_SECONDS = 0.03
SPAMFILTER = shlex.quote(streams.SPAMFILTER)
BOGOFILTER = "bogofilter -C -d"
COST_HEADER = ["seconds", "CPU", "MB"]
BULK_HEADER = ["messages", *COST_HEADER, "bogofilter", "CPU", "MB", "speedup"]
SUBCOMMANDS = {
    "`filter` one message": "filter <one.eml",
    "`classify` one message": "classify one.eml",
    "`explain` one message": "explain one.eml",
    "`explain --precedents`": "explain one.eml --precedents",
    "`learned`": "learned",
    "`train` one message": "train --spam one.eml",
    "`forget` one message": "forget one.eml",
    "`info`": "info",
    "`info --check`": "info --check",
    "`words prince`": "words prince",
    "`words --top 20`": "words --top 20",
    "`words --csv`": "words --csv words.csv",
    "`export`": "export export.jsonl 2>&1",
    "`import`": "import export.jsonl --replace",
}


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    megabytes: float

    def format_cells(self) -> list[str]:
        return [f"{self.wall_seconds:.2f}", f"{self.cpu_seconds:.2f}", f"{self.megabytes:.0f}"]


def measure_megabytes(pid: int) -> float:
    """Measure the memory of process `pid` and its descendants, with shared pages counted once."""
    with suppress(OSError, IndexError):
        kilobytes = int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return kilobytes / 1024 + sum(measure_megabytes(int(child)) for child in children)
    return 0


def run_command(command: str, poll_memory: bool = False) -> Cost:
    """Run `command` in a shell. `poll_memory` takes CPU time from a command that uses all cores."""
    memory_samples, has_exited, start_time = [0.0], threading.Event(), time.perf_counter()
    process = subprocess.Popen(command, shell=True, stdout=subprocess.DEVNULL)

    def sample_memory() -> None:
        while poll_memory and not has_exited.wait(MEMORY_POLL_SECONDS):
            memory_samples.append(measure_megabytes(process.pid))

    threading.Thread(target=sample_memory).start()
    _, status, usage = os.wait4(process.pid, 0)
    has_exited.set()
    process.returncode = os.waitstatus_to_exitcode(status)
    max_status = 2 if command.startswith(BOGOFILTER) else 0  # bogofilter's status is its verdict
    if not 0 <= process.returncode <= max_status:
        sys.exit(f"{command!r} exited with status {process.returncode}")
    return Cost(time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, max(memory_samples))


def measure_commands(run_count: int, *commands: str, setup: str = "true") -> list[Cost]:
    """Return the median cost of each of `commands`, run interleaved. `setup` runs before each round."""
    runs_by_command: list[list[Cost]] = [[] for _ in commands]
    for index in range(run_count + 1):
        run_command(f"{setup}; sync")
        for command, runs in zip(commands, runs_by_command, strict=True):
            # The first round measures memory. Bogofilter leaves a core free, so it is polled while timed.
            if index or not command.startswith(BOGOFILTER):
                runs.append(run_command(command, poll_memory=not runs))
    costs = []
    for runs in runs_by_command:
        wall_seconds, cpu_seconds, _ = map(median, zip(*runs[-run_count:], strict=True))
        costs.append(Cost(wall_seconds, cpu_seconds, runs[0].megabytes))
    return costs


def measure_jobs(run_count: int, jobs: dict[str, str], setup: str = "true") -> list[list[str]]:
    """Return a row for each of `jobs`, which maps a title to spamfilter's arguments."""
    costs = measure_commands(run_count, *(f"{SPAMFILTER} {job}" for job in jobs.values()), setup=setup)
    return [[title, *cost.format_cells()] for title, cost in zip(jobs, costs, strict=True)]


def compare_bulk(
    run_count: int, name: str, title: str, mails: list[Mail], use_maildir: bool = False
) -> Iterator[list[str]]:
    """Yield the rows for training on `mails` and classifying them. `name` is the prefix of the files."""
    write_mailbox, input_option = (write_maildir, "-B") if use_maildir else (write_mbox, "-M -I")
    for label in ("ham", "spam", "all"):
        write_mailbox(Path(f"{name}.{label}"), [mail for mail in mails if label in (mail.label, "all")])
    spamfilter, bogofilter = f"{SPAMFILTER} --model {name}.model", f"{BOGOFILTER} {name}.bogofilter"
    train_costs = measure_commands(
        run_count,
        f"{spamfilter} train --ham {name}.ham --spam {name}.spam",
        f"{bogofilter} -n {input_option} {name}.ham && {bogofilter} -s {input_option} {name}.spam",
        setup=f"rm -rf {name}.model {name}.bogofilter; mkdir {name}.bogofilter",
    )
    classify_costs = measure_commands(
        run_count, f"{spamfilter} classify {name}.all", f"{bogofilter} -TT {input_option} {name}.all"
    )
    for verb, (cost, peer_cost) in {"train": train_costs, "classify": classify_costs}.items():
        speedup = f"{peer_cost.wall_seconds / cost.wall_seconds:.2f}×"
        yield [f"`{verb}` {len(mails):,} {title}", *cost.format_cells(), *peer_cost.format_cells(), speedup]


def write_labeled_mboxes(mails: list[Mail], variant_count: int | None = None) -> None:
    """Write the mboxes `ham` and `spam`, of `mails` or of `variant_count` variants of them."""
    for label in ("ham", "spam"):
        source = generate_variants(mails, variant_count) if variant_count else mails
        write_mbox(Path(label), (mail for mail in source if mail.label == label))


def write_single_message(mails: list[Mail]) -> None:
    [variant] = generate_variants([mail for mail in mails if mail.label == "ham"], 1)
    Path("one.eml").write_bytes(variant.raw)


def train_model(name: str, mails: list[Mail], user: str | None = None) -> None:
    with Filter(name, workers=-1, user=user) as spam_filter:
        spam_filter.learn_all(mail._replace(public=False) for mail in mails)


def print_bulk(run_count: int, mails: list[Mail]) -> None:
    rows = [
        *compare_bulk(run_count, "mixed", "in mboxes", mails),
        *compare_bulk(run_count, "html", "of HTML mail", load_stream(*HTML_STREAMS)),
    ]
    print_table(BULK_HEADER, rows)
    command = f"{SPAMFILTER} train --model mixed.model --ham mixed.ham --spam mixed.spam"
    [(wall_seconds, cpu_seconds, _)] = measure_commands(run_count, command)
    print(f"\nThe same `train` of the mboxes again: {wall_seconds:.2f} s, {cpu_seconds:.2f} s of CPU")


def print_maildirs(run_count: int, mails: list[Mail]) -> None:
    print_table(BULK_HEADER, compare_bulk(run_count, "maildir", "in Maildirs", mails, use_maildir=True))


def print_subcommands(run_count: int, mails: list[Mail]) -> None:
    write_single_message(mails)
    header, columns = ["seconds"], []
    for model, training_set in {"small": mails[::10], "large": mails}.items():
        train_model(model, training_set)
        commands = (f"{SPAMFILTER} --model {model} {arguments}" for arguments in SUBCOMMANDS.values())
        header.append(f"{len(training_set):,} trained")
        columns.append([f"{cost.wall_seconds:.3f}" for cost in measure_commands(run_count, *commands)])
    print_table(header, zip(SUBCOMMANDS, *columns, strict=True))


def print_single_message(run_count: int, mails: list[Mail]) -> None:
    write_single_message(mails)
    write_labeled_mboxes(mails)
    run_command(f"{BOGOFILTER} . -n -M -I ham && {BOGOFILTER} . -s -M -I spam")
    commands = "HOME=. spamassassin -L <one.eml 2>&1", f"{BOGOFILTER} . -I one.eml"
    spamassassin, bogofilter = (cost.wall_seconds for cost in measure_commands(run_count, *commands))
    print(f"\nOne message: spamassassin -L {spamassassin:.3f} s, bogofilter {bogofilter:.4f} s")
    train_model("model", mails)
    durations = []
    with Filter("model") as spam_filter:
        for mail in mails:
            start_time = time.perf_counter()
            spam_filter.classify(mail)
            durations.append(time.perf_counter() - start_time)
    print(f"Filter.classify in a running program: median {1000 * median(durations):.2f} ms")


def print_corrections(run_count: int, mails: list[Mail]) -> None:
    """Print the CPU time of a user's correction, by the number of samples that the user has."""
    mails = [mail._replace(public=False) for mail in random.Random(0).sample(mails, len(mails))]
    site_mails, user_mails = mails[:SITE_SAMPLE_COUNT], mails[SITE_SAMPLE_COUNT:]
    write_single_message(mails)
    rows = []
    for sample_count in USER_SAMPLE_COUNTS:
        model = f"user{sample_count}"
        train_model(model, site_mails)
        train_model(model, user_mails[:sample_count], user="ann")
        command = f"{SPAMFILTER} train --spam one.eml --user ann --model copy"
        [cost] = measure_commands(run_count, command, setup=f"cp {model} copy")
        durations = []
        with Filter(model, user="ann") as spam_filter:
            for mail in user_mails[-CORRECTION_COUNT:]:
                start_time = time.process_time()
                spam_filter.learn(mail, mail.label)
                durations.append(time.process_time() - start_time)
        rows.append([f"{sample_count:,}", f"{cost.cpu_seconds:.3f}", f"{median(durations):.3f}"])
    print_table(["samples of the user", "`train`, CPU seconds", "`Filter.learn` in a running program"], rows)


def print_corpus_jobs(run_count: int, mails: list[Mail]) -> None:
    Path("corpora").symlink_to(streams.require_corpora())
    jobs = {
        "`train` the SpamAssassin stream": "train corpora/spamassassin/index --model public",
        "`evaluate` it": "evaluate corpora/spamassassin/index",
        "`crosscheck` it": "crosscheck corpora/spamassassin/index",
        "`train` the SMS table of 5,572 rows": "train corpora/formats/tables/spam.csv --model sms",
    }
    rows = measure_jobs(run_count, jobs, setup="rm -f public sms")
    write_labeled_mboxes(mails, LARGE_EVALUATION_COUNT)
    for verb in ("evaluate", "crosscheck"):
        title = f"`{verb}` {LARGE_EVALUATION_COUNT:,} messages"
        rows += measure_jobs(1, {title: f"{verb} --ham ham --spam spam"})
    print_table(["job", *COST_HEADER], rows)


def print_large_model(run_count: int, mails: list[Mail]) -> None:
    rows = []
    for message_count in (LARGE_TRAINING_COUNT // 10, LARGE_TRAINING_COUNT):
        write_labeled_mboxes(mails, message_count)
        jobs = {
            f"`train` {message_count:,} messages": "train --ham ham --spam spam --model large",
            "the same again": "train --ham ham --spam spam --model large",
            "`classify` them": "classify ham spam --model large",
        }
        rows += measure_jobs(1, jobs, setup="rm -f large")
    with Filter("large") as spam_filter:  # fill the training set, for the slowest refit
        metadata = spam_filter.metadata
        free_bytes = 0.99 * metadata.settings.max_training_set_bytes - metadata.training_set_bytes
        spam_filter.learn_all(mails[:: int(MIXED_SAMPLE_BYTES / free_bytes) + 1])
        used_megabytes = spam_filter.info()["ledger_used_mb"]
    with closing(open_store("large")) as store:  # make a refit due
        store.apply_changes(ChangeSet(copy.replace(store.metadata, is_refit_pending=True)))
    write_single_message(mails)
    title = f"`train` one message that triggers a refit of {used_megabytes:.0f} MB"
    rows += measure_jobs(run_count, {title: "train --spam one.eml --model copy"}, setup="cp large copy")
    print_table(["job", *COST_HEADER], rows)
    print(f"\nThat model's file: {Path('copy').stat().st_size / 1e6:.0f} MB")


def main() -> None:
    tables = {
        "bulk": print_bulk,
        "maildir": print_maildirs,
        "commands": print_subcommands,
        "corrections": print_corrections,
        "single-message": print_single_message,
        "corpus": print_corpus_jobs,
        "large-model": print_large_model,
    }
    parser = create_parser(__doc__, tables)
    parser.add_argument("--runs", type=int, default=5, help="timed runs per command")
    arguments = parser.parse_args()
    for variable in ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED"):  # containers set them, and users do not
        os.environ.pop(variable, None)
    mails = remove_duplicates(load_stream(*streams.MIXED_STREAMS))
    for name in arguments.tables:
        with TemporaryDirectory() as directory, chdir(directory):
            tables[name](arguments.runs, mails)


if __name__ == "__main__":
    main()
