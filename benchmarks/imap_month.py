"""Replay streams as a month of mail, through Dovecot and the filter. Requires root, as the tests do.

    month    The first fifth of a stream is in Archive and Junk at the first run, and the rest arrives over
             28 days. Each day the filter runs, and then the user acts; `harness.imap_users` says how.
             The replay classifies the same mail each day, and is then given all true labels.
    planted  CNET's newsletters, from `spamassassin`, are spread over days 2 to 28, and the filter is
             made to junk the first three. Counts the later ones that are lost.
    start    The first run finds 100 ham and 100 spam, and 10 of each arrive every hour for a day.

Seed 0 keeps a stream's order. Other seeds delay each message by up to a day.

    python -m benchmarks.imap_month month --streams inbox lists --users careful --seeds 0 1 2
"""

import os
import random
import re
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import pairwise, product, starmap
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import patch

from benchmarks.streams import STREAMS, load_stream, parse_documents
from benchmarks.tables import create_parser, print_table
from harness.dovecot import HOST, PASSWORD, Dovecot, run_dovecot
from harness.imap_users import USER_PROFILES, SimulatedUser, UserProfile, build_delivery
from spamfilter import Filter, Mail
from spamfilter.apps.imap.account import Account, AccountSettings
from spamfilter.apps.imap.events import MailEvent
from spamfilter.apps.imap.output import Console
from spamfilter.apps.imap.password import PASSWORD_VARIABLE
from spamfilter.apps.imap.session import Session
from spamfilter.apps.imap.state import SECONDS_PER_DAY, SECONDS_PER_HOUR
from spamfilter.classification import compute_spam_threshold_odds
from spamfilter.mail.message import parse_message

INITIAL_FRACTION = 1 / 5
DAY_COUNT = 28
NEWSLETTER_SENDER = re.compile(rb"^From:.*@newsletter\.online\.com", re.M)
PLANTED_COUNT = 3
MAX_CACHED_MESSAGES = 7000  # more than any stream has
START_COUNT, HOURLY_COUNT, HOUR_COUNT = 100, 10, 24  # the first two per class

type Decisions = dict[int, str]  # by index in the stream; "spam" if the message was junked
type Rows = Iterator[list[object]]


def load_mails(stream_name: str, seed: int) -> list[Mail]:
    mails, rng = load_stream(stream_name), random.Random(seed)
    max_delay = len(mails) / DAY_COUNT if seed else 0
    order = sorted(range(len(mails)), key=lambda index: index + rng.uniform(0, max_delay))
    return [mails[index] for index in order]


def split_month(message_count: int) -> list[range]:
    """Return the indexes of the initial mail, and then those of each day."""
    initial_count = int(INITIAL_FRACTION * message_count)
    ends = [
        initial_count + (message_count - initial_count) * day // DAY_COUNT for day in range(DAY_COUNT + 1)
    ]
    return list(starmap(range, pairwise([0, *ends])))


def simulate_account(
    user: SimulatedUser, periods: Sequence[range], period_seconds: int
) -> Iterator[tuple[Decisions, Filter]]:
    """Yield the decisions of each period but the first, whose mail is already filed, and the model."""
    client, now = user.client, time.time() - 2 * DAY_COUNT * SECONDS_PER_DAY
    settings = AccountSettings(HOST, client.name, client.server.port, cafile=str(client.server.cafile))
    with (
        TemporaryDirectory() as directory,
        patch("time.time", lambda: now),
    ):
        session = Session(Account(settings, Path(directory)), Console(lambda _: None, print_warning=print))
        user.file_initial_mail(periods[0])
        session.run_once()
        with Filter(session.account.model) as spam_filter:
            for indexes in periods[1:]:
                now += period_seconds
                user.receive_mail(indexes)
                session.run_once()
                yield user.handle_mail(indexes), spam_filter


def simulate_month(server: Dovecot, mails: list[Mail], profile: UserProfile, seed: int) -> Decisions:
    user = SimulatedUser(server.create_user(), mails, profile, seed)
    days = simulate_account(user, split_month(len(mails)), SECONDS_PER_DAY)
    return {index: decision for decisions, _ in days for index, decision in decisions.items()}


def replay_labels(mails: list[Mail], periods: Sequence[range]) -> Iterator[tuple[Decisions, Filter]]:
    """Do as `simulate_account` does, but train on the true labels after each period."""
    deliveries = [Mail(build_delivery(index, mail), label=mail.label) for index, mail in enumerate(mails)]
    with TemporaryDirectory() as directory, Filter(Path(directory, "model.sqlite")) as spam_filter:
        for previous, indexes in pairwise(periods):
            spam_filter.learn_all(deliveries[index] for index in previous)
            verdicts = spam_filter.classify_all((deliveries[index] for index in indexes), live=True)
            yield dict(zip(indexes, (verdict.verdict for verdict in verdicts), strict=True)), spam_filter


def replay_month(mails: list[Mail]) -> Decisions:
    days = replay_labels(mails, split_month(len(mails)))
    return {index: decision for decisions, _ in days for index, decision in decisions.items()}


def count_outcomes(mails: list[Mail], decisions: Decisions) -> Counter[str]:
    counts = Counter(str(mails[index].label) for index in decisions)
    counts.update(f"{mails[index].label} as {decision}" for index, decision in decisions.items())
    return counts


def format_outcomes(counts: Counter[str]) -> list[str]:
    unsure_fraction = (counts["ham as unsure"] + counts["spam as unsure"]) / (counts["ham"] + counts["spam"])
    caught_fraction = counts["spam as spam"] / counts["spam"]
    return [
        f"{counts['ham as spam']} of {counts['ham']:,}",
        f"{caught_fraction:.1%}",
        f"{unsure_fraction:.1%}",
    ]


def generate_month_rows(server: Dovecot, arguments: Namespace) -> Rows:
    totals: dict[str, Counter[str]] = {name: Counter() for name in ["replay", *arguments.users]}
    for stream_name, seed in product(arguments.streams, arguments.seeds):
        mails = load_mails(stream_name, seed)
        replay_counts = count_outcomes(mails, replay_month(mails))
        totals["replay"] += replay_counts
        for name in arguments.users:
            counts = count_outcomes(mails, simulate_month(server, mails, USER_PROFILES[name], seed))
            totals[name] += counts
            yield [stream_name, seed, name, *format_outcomes(counts), *format_outcomes(replay_counts)[:2]]
    for name in arguments.users:
        yield ["pooled", "", name, *format_outcomes(totals[name]), *format_outcomes(totals["replay"])[:2]]


def add_newsletter(mails: list[Mail]) -> tuple[list[Mail], list[int]]:
    """Return `mails` with a newsletter spread evenly over the month, and the indexes of its messages."""
    newsletter = [mail for mail in load_stream("spamassassin") if NEWSLETTER_SENDER.search(mail.raw)]
    mails = [mail for mail in mails if not NEWSLETTER_SENDER.search(mail.raw)]
    message_count = len(mails) + len(newsletter)
    first_index = split_month(message_count)[2].start
    step = (message_count - first_index) / len(newsletter)
    merged, indexes = list(mails), [first_index + int(rank * step) for rank in range(len(newsletter))]
    for index, mail in zip(indexes, newsletter, strict=True):
        merged.insert(index, mail)
    return merged, indexes


@contextmanager
def force_spam_verdicts(message_ids: set[str]) -> Iterator[None]:
    create_event = MailEvent.from_explanation

    def create_forced_event(*arguments):
        event = create_event(*arguments)
        event.decision = "spam" if event.message_id in message_ids else event.decision
        return event

    with patch.object(MailEvent, "from_explanation", create_forced_event):
        yield


def generate_planted_rows(server: Dovecot, arguments: Namespace) -> Rows:
    for stream_name, seed in product(arguments.streams, arguments.seeds):
        mails, indexes = add_newsletter(load_mails(stream_name, seed))
        planted_indexes, later_indexes = indexes[:PLANTED_COUNT], indexes[PLANTED_COUNT:]
        documents = parse_documents(Mail(build_delivery(index, mails[index])) for index in planted_indexes)
        with force_spam_verdicts({document.message_id for document in documents}):
            results = {
                name: simulate_month(server, mails, USER_PROFILES[name], seed) for name in ("absent", "blind")
            }
        assert all(decisions[index] == "spam" for decisions in results.values() for index in planted_indexes)
        results["control"] = simulate_month(server, mails, USER_PROFILES["absent"], seed)
        results["replay"] = replay_month(mails)
        lost = [sum(decisions[index] == "spam" for index in later_indexes) for decisions in results.values()]
        yield [stream_name, seed, len(later_indexes), *lost]


def generate_start_rows(server: Dovecot, arguments: Namespace) -> Rows:
    ends = [2 * (START_COUNT + hour * HOURLY_COUNT) for hour in range(HOUR_COUNT + 1)]
    periods = list(starmap(range, pairwise([0, *ends])))
    for stream_name, seed in product(arguments.streams, arguments.seeds):
        stream = load_mails(stream_name, seed)
        by_label = ([mail for mail in stream if mail.label == label] for label in ("ham", "spam"))
        mails = [mail for pair in zip(*by_label, strict=False) for mail in pair][: ends[-1]]
        if len(mails) < ends[-1]:
            continue
        user = SimulatedUser(server.create_user(), mails, USER_PROFILES["careful"], seed)
        row: list[object] = [stream_name, seed]
        for hours in (simulate_account(user, periods, SECONDS_PER_HOUR), replay_labels(mails, periods)):
            counts, thresholds = Counter(), []
            for decisions, spam_filter in hours:
                counts += count_outcomes(mails, decisions)
                thresholds.append(compute_spam_threshold_odds(spam_filter.metadata))
            row += [f"{thresholds[0]:.0f}, {max(thresholds):.0f}, {thresholds[-1]:.0f}"]
            row += format_outcomes(counts)[:2]
        yield row


OUTCOMES = ["ham lost", "spam caught"]
START_COLUMNS = ["threshold: first, highest, last", *OUTCOMES]
TABLES = {
    "month": (["user", *OUTCOMES, "unsure", *(f"replay: {name}" for name in OUTCOMES)], generate_month_rows),
    "planted": (
        ["later messages", "lost: absent", "blind", "absent, none planted", "replay"],
        generate_planted_rows,
    ),
    "start": ([*START_COLUMNS, *(f"replay: {name}" for name in START_COLUMNS)], generate_start_rows),
}


@contextmanager
def skip_redundant_work() -> Iterator[None]:
    """Parse each message once, and omit the explanations and the cross-validation. No verdict changes."""

    def explain_verdict_only(spam_filter: Filter, mail: Mail, live: bool) -> SimpleNamespace:
        return SimpleNamespace(verdict=spam_filter.classify(mail, live=live), reasons=[])

    with (
        patch("spamfilter.tokens.document.parse_message", lru_cache(MAX_CACHED_MESSAGES)(parse_message)),
        patch("spamfilter.apps.imap.training._cross_validate", lambda _: None),
        patch.object(Filter, "explain", explain_verdict_only),
    ):
        yield


def main() -> None:
    parser = create_parser(__doc__, TABLES)
    parser.add_argument("--streams", nargs="+", choices=STREAMS, default=STREAMS)
    parser.add_argument(
        "--users", nargs="+", choices=USER_PROFILES, default=["careful", "weekly", "careless"]
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    arguments = parser.parse_args()
    os.environ[PASSWORD_VARIABLE] = PASSWORD
    with run_dovecot() as server, skip_redundant_work():
        for name in arguments.tables:
            columns, generate_rows = TABLES[name]
            print_table(["stream", "seed", *columns], generate_rows(server, arguments))


if __name__ == "__main__":
    main()
