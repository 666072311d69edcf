"""Time the review page in Chromium, on a large model and a large account in Dovecot. Requires root.

The model has variants of half of the public mail, and the account has received variants of the other half.
Each time runs from the navigation or the key press until the page's content has changed.

    python -m benchmarks.review
"""

import os
import re
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.imap_month import build_delivery
from benchmarks.streams import STREAMS, generate_variants, load_stream, remove_duplicates
from benchmarks.tables import print_table
from harness.dovecot import HOST, PASSWORD, run_dovecot
from harness.review import run_chromium, run_review
from spamfilter import Filter
from spamfilter.apps.imap.account import Account, AccountSettings
from spamfilter.apps.imap.output import Console
from spamfilter.apps.imap.password import PASSWORD_VARIABLE
from spamfilter.apps.imap.session import Session

SAMPLE_COUNT, EVENT_COUNT = 25_000, 10_000
TRAINING_SET_MB = 200  # so that no sample is evicted
REPEAT_COUNT = 15
READING_SECONDS = 1  # between two answers
# Starts a timer at the next key press for each element, which stops when that element's content changes.
START_TIMERS = """(ids) => {
    window.timers = ids.map((id) => new Promise((resolve) => addEventListener("keydown", (event) => {
        const observer = new MutationObserver(() => resolve(performance.now() - event.timeStamp));
        observer.observe(document.getElementById(id), { childList: true });
    }, { once: true, capture: true })));
}"""


@contextmanager
def create_account(sample_count: int = SAMPLE_COUNT, event_count: int = EVENT_COUNT) -> Iterator[Account]:
    mails = remove_duplicates(load_stream(*STREAMS))
    with TemporaryDirectory() as directory, run_dovecot() as server:
        os.environ.update({"XDG_DATA_HOME": directory, PASSWORD_VARIABLE: PASSWORD})
        user = server.create_user()
        account = Account(
            AccountSettings(HOST, user.name, server.port, cafile=str(server.cafile), sequence_number=1)
        )
        with Filter(account.model, ledger_mb=TRAINING_SET_MB, workers=-1) as spam_filter:
            spam_filter.learn_all(generate_variants(mails[::2], sample_count))
        session = Session(account, Console(lambda _: None, lambda _: None))
        session.run_once()
        for batch in batched(enumerate(generate_variants(mails[1::2], event_count)), 500, strict=False):
            user.append_messages("INBOX", *(build_delivery(index, mail) for index, mail in batch))
        session.run_once()
        yield account


def time_key_press(page, key: str, *element_ids: str) -> list[float]:
    page.evaluate(START_TIMERS, element_ids)
    page.keyboard.press(key)
    return page.evaluate("Promise.all(window.timers)")


def time_first_screen(page, url: str) -> float:
    page.goto(url, wait_until="commit")
    page.wait_for_selector("#message article")
    return page.evaluate("performance.now()")


def measure_page() -> None:
    times: dict[str, list[float]] = {}
    with run_chromium() as browser, run_review() as (process, url):
        page = browser.new_page()
        times["first screen, on a new process"] = [time_first_screen(page, url)]
        for _ in range(REPEAT_COUNT):
            time.sleep(READING_SECONDS)
            next_time, answer_time = time_key_press(page, "s", "message", "notice")
            times.setdefault("next message", []).append(next_time)
            times.setdefault("answer trained and moved, in the background", []).append(answer_time)
        page.click("text=Open in Explain")
        page.wait_for_selector(".product")
        page.press("#text", "Control+End")
        times["live edit"] = [time_key_press(page, key, "product")[0] for key in "claim your prize"]
        page.click("nav >> text=Words")
        page.wait_for_selector(".word", timeout=0)
        times["strongest words"] = [page.evaluate("performance.now()")]
        times["search of the vocabulary"] = [time_key_press(page, key, "words")[0] for key in "prize"]
        peak_kilobytes = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]
    rows = [
        [name, f"{statistics.median(values):,.0f}", f"{max(values):,.0f}"] for name, values in times.items()
    ]
    print_table(["step", "median ms", "slowest ms"], rows)
    print(f"\nPeak memory of the server: {int(peak_kilobytes) / 1000:,.0f} MB")


if __name__ == "__main__":
    with create_account():
        measure_page()
