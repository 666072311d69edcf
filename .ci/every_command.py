"""Run each command of an installed spamfilter that needs no server or network, on any system.

Run it with the Python into which spamfilter is installed. It needs no other package and no corpus.
"""

import csv
import json
import os
import random
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import chdir, closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

PROGRAM = Path(sysconfig.get_path("scripts"), "spamfilter")
RELEASED_DIRECTORY = Path(__file__).resolve().parent.parent / "tests" / "store" / "released"
MODEL = "Zoë's model #1.sqlite"
CLASS_SIZE = 600  # messages of each label, which is enough for workers to start
WORDS = {
    "ham": "meeting agenda patch lunch thanks review notes release schedule café".split(),
    "spam": "winner cash prize cheap pills offer click urgent lottery выигрыш".split(),
}
SPAM_MESSAGE = "From: a@example.org\r\nSubject: выигрыш 賞\r\n\r\ncash prize выигрыш\x1a winner\r\n".encode()


def run_command(*arguments, stdin=b"", status=0):
    result = subprocess.run([PROGRAM, *arguments], input=stdin, capture_output=True, timeout=300)
    error_output = result.stderr.decode(errors="replace")
    assert result.returncode == status, error_output
    assert "Traceback" not in error_output and "Warning" not in error_output, error_output
    return result


def read_output(*arguments, **options):
    return run_command(*arguments, **options).stdout.decode()


def read_records(*arguments, **options):
    return [json.loads(line) for line in read_output(*arguments, "--json", **options).splitlines()]


def write_mailbox(label):
    rng = random.Random(label)
    common_words = [f"word{number}" for number in range(300)] + WORDS["ham"] + WORDS["spam"]
    with Path(f"{label}.mbox").open("w", encoding="utf-8") as mailbox:
        for number in range(CLASS_SIZE):
            words = rng.sample(WORDS[label], 6) + rng.sample(common_words, 25)
            mailbox.write("From - Thu Jan  1 00:00:00 2026\n")
            mailbox.write(f"From: {label}{number % 7}@example.org\nSubject: {number}\n\n")
            mailbox.write(" ".join(words) + "\n\n")


def check_startup():
    assert "Verdict: spam" in read_output("demo")
    assert "crosscheck" in read_output("--help")
    assert "--spam" in read_output("train", "--help")
    assert b"no model" in run_command("info", status=1).stderr


def check_training():
    write_mailbox("ham")
    write_mailbox("spam")
    run_command("train", "--ham", "ham.mbox", "--spam", "spam.mbox", "--workers", "2")
    [summary] = read_records("info", "--check")
    assert summary["ham"] == summary["spam"] == CLASS_SIZE
    assert [path.name for path in Path().glob("Zo*")] == [MODEL]


def check_directories():
    for name in ("ham/old/1.eml", "spam/2.eml", "Trash/3.eml"):
        path = Path("mail", name)
        path.parent.mkdir(parents=True)
        path.write_text(f"Subject: {name}\n\nhello\n")
    run_command("train", Path("mail"), "--model", "from-directories")
    [summary] = read_records("info", "--model", "from-directories")
    assert summary["ham"] == summary["spam"] == 1


def check_classification():
    verdicts = read_records("classify", "ham.mbox", "spam.mbox", "--workers", "2")
    assert [verdict["verdict"] for verdict in verdicts] == ["ham"] * CLASS_SIZE + ["spam"] * CLASS_SIZE
    assert verdicts == read_records("classify", "ham.mbox", "spam.mbox", "--workers", "1")
    assert "выигрыш 賞" in read_output("classify", stdin=SPAM_MESSAGE)


def check_explanation():
    assert "выигрыш" in read_output(
        "explain", "--all", "--precedents", "--html", "page.html", stdin=SPAM_MESSAGE
    )
    assert "выигрыш" in Path("page.html").read_text("utf-8")
    assert "café" in read_output("words", "café")
    run_command("words", "--csv", "words.csv")
    with Path("words.csv").open(encoding="utf-8-sig", newline="") as file:
        assert "выигрыш" in {row["token"] for row in csv.DictReader(file)}


def check_delivery():
    output = run_command("filter", stdin=SPAM_MESSAGE).stdout
    assert b"X-Spam-Status: Yes" in output
    assert output.endswith(SPAM_MESSAGE.partition(b"\r\n\r\n")[2])


def check_correction():
    run_command("train", "--ham", "-", stdin=SPAM_MESSAGE)
    assert read_records("learned", "--search", "賞")[0]["label"] == "ham"
    run_command("forget", stdin=SPAM_MESSAGE)
    assert not read_records("learned", "--search", "賞")


def check_export():
    run_command("export", "copy.jsonl.gz")
    run_command("import", "copy.jsonl.gz", "--model", "from-file")
    run_command("import", "-", "--model", "from-pipe", stdin=run_command("export", "-").stdout)
    verdict = read_records("classify", stdin=SPAM_MESSAGE)
    for copy in ("from-file", "from-pipe"):
        assert read_records("classify", "--model", copy, stdin=SPAM_MESSAGE) == verdict


def check_migration():
    shutil.copy(RELEASED_DIRECTORY / "format-1.sqlite", "old")
    run_command("train", "--spam", "-", "--model", "old", stdin=SPAM_MESSAGE)
    [summary] = read_records("info", "--model", "old")
    assert (summary["ham"], summary["spam"]) == (6, 7)


def check_evaluation():
    mail = ("--ham", "ham.mbox", "--spam", "spam.mbox")
    run_command("evaluate", *mail, "--holdout", "0.3", "--save", "held", "--html", "report.html")
    assert "<svg" in Path("report.html").read_text("utf-8")
    assert "agree" in read_output("crosscheck", *mail)


def check_review():
    assert "@example.org" in read_output("allow", "@example.org")
    with subprocess.Popen(
        [PROGRAM, "review", "spam.mbox", "--no-browser"], stdout=subprocess.PIPE
    ) as process:
        try:
            url = urlsplit(process.stdout.readline().decode().strip())
            for path in ("", "api/next", "style.css", "static/review.js", "api/text", "allowlist"):
                with closing(HTTPConnection(url.netloc)) as connection:
                    connection.request("GET", url.path + path)
                    assert connection.getresponse().status == 200, path
        finally:
            process.terminate()


def check_windows_arguments():
    assert b"Windows" in run_command("serve", status=1).stderr
    assert len(read_records("classify", "*.mbox")) == 2 * CLASS_SIZE
    assert b"$$$: no such" in run_command("classify", "$$$", status=1).stderr


CHECKS = [
    check_startup, check_training, check_directories, check_classification, check_explanation,
    check_delivery, check_correction, check_export, check_migration, check_evaluation, check_review,
]  # fmt: skip

if __name__ == "__main__":
    os.environ["SPAMFILTER_MODEL"] = MODEL
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        for check in CHECKS + [check_windows_arguments] * (sys.platform == "win32"):
            check()
            print(f"{check.__name__}: works", flush=True)
