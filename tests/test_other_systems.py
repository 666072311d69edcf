"""Windows and macOS behavior that can be tested on any platform."""

import os
import subprocess
import sys

import pytest

from spamfilter import Filter, parallel, shell
from spamfilter.cli import windows
from tests.support import build_mails, generate_messages


def test_spawned_workers_give_same_results(tmp_path, monkeypatch):
    corpus = build_mails(generate_messages(1200))
    with Filter(tmp_path / "model") as spam_filter:
        spam_filter.learn_all(corpus)
        serial_verdicts = list(spam_filter.classify_all(corpus))
    monkeypatch.setattr(parallel, "START_METHOD", "spawn")
    monkeypatch.setattr(parallel, "MIN_PARALLEL_TASKS", 1)
    with Filter(tmp_path / "other", workers=2) as spam_filter:
        spam_filter.learn_all(corpus)
        assert [verdict.log_odds for verdict in spam_filter.classify_all(corpus)] == [
            verdict.log_odds for verdict in serial_verdicts
        ]


def test_script_without_main_guard_gets_explanatory_error(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from spamfilter import parallel\n"
        "parallel.START_METHOD = 'spawn'\n"
        "list(parallel.map_in_processes(abs, iter(range(9)), 2))\n"
    )
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert parallel.MAIN_GUARD_HINT in result.stderr


def test_only_wildcards_and_home_directory_are_expanded(tmp_path, monkeypatch, isolated_home):
    monkeypatch.chdir(tmp_path)
    for name in ("[Gmail] b.eml", "[Gmail] a.eml", "G"):
        (tmp_path / name).touch()
    assert windows.expand_arguments(["[Gmail]*.eml", "~"]) == [
        "[Gmail] a.eml",
        "[Gmail] b.eml",
        str(isolated_home),
    ]
    literal_arguments = ["$$$", "$HOME", "100%%", "free?", "[Gmail]"]
    assert windows.expand_arguments(literal_arguments) == literal_arguments


def test_redirected_output_is_utf8_in_any_code_page():
    program = (
        "import sys; from spamfilter.cli import windows;"
        "sys.stdout.reconfigure(encoding='cp1252'); windows.configure_output(); print('\\u8cde')"
    )
    environment = os.environ | {"PYTHONIOENCODING": ""}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment).decode() == "賞\n"


@pytest.mark.parametrize(
    ("system", "argument", "expected"),
    [
        ("win32", r"C:\mail\model.sqlite", r"C:\mail\model.sqlite"),
        ("win32", r"C:\Ann's mail\model", '"C:\\Ann\'s mail\\model"'),
        ("darwin", "my mail", "'my mail'"),
    ],
)
def test_argument_is_quoted_for_platform_shell(system, argument, expected, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        quoted = shell.quote_argument(argument)
    assert quoted == expected
