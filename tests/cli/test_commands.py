import os
import pty
import signal
import subprocess
import sys
import time

import pytest
from typer.main import get_command

from spamfilter import Filter, __version__
from spamfilter.cli.application import app
from tests.support import ROOT, SPAMFILTER, generate_messages, run_command, run_json_command, write_mbox

COMMANDS = sorted(get_command(app).commands)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_example_and_is_documented(command):
    assert f"spamfilter {command}" in run_command(command, "--help").stdout.decode().partition("[OPTIONS]")[2]
    assert f"| `{command}" in (ROOT / "docs" / "commands.md").read_text()


def test_version_and_completion():
    assert run_command("--version").stdout.decode() == f"spamfilter {__version__}\n"
    completion_variables = {
        "_SPAMFILTER_COMPLETE": "complete_bash",
        "COMP_WORDS": "spamfilter cla",
        "COMP_CWORD": "1",
    }
    assert run_command(env=os.environ | completion_variables).stdout.split() == [b"classify"]


def test_demo_explains_each_decision_and_creates_no_model(isolated_home):
    text = run_command("demo").stdout.decode()
    assert text.count("\nprior odds") == 3
    assert all(f"Verdict: {verdict}" in text for verdict in ("ham", "unsure", "spam"))
    assert not list(isolated_home.rglob("*"))


def test_demo_model_is_small_and_reproducible(corpora, tmp_path):
    subprocess.run(
        [sys.executable, ROOT / "models/build.py", corpora / "spamassassin", tmp_path / "m"], check=True
    )
    # Not exactly equal, since libraries' versions may detect a few charsets differently.
    rebuilt, bundled = Filter(tmp_path / "m").metadata.totals, Filter("demo").metadata.totals
    assert rebuilt.message_counts == bundled.message_counts
    assert [*rebuilt.token_counts, rebuilt.vocabulary_size] == pytest.approx(
        [*bundled.token_counts, bundled.vocabulary_size], rel=0.002
    )
    assert Filter("demo").path.stat().st_size < 3e6
    assert not Filter("demo").table().token.str.contains("@").any()


@pytest.mark.parametrize(
    "command", [["classify"], ["explain"], ["info"], ["words"], ["forget"], ["export", "-"]]
)
def test_missing_model_error_suggests_train(command, isolated_home):
    assert b"spamfilter train" in run_command(*command, stdin=b"hello", status=1).stderr
    assert not list(isolated_home.rglob("*"))


def test_model_path_resolution(tmp_path, isolated_home, monkeypatch):
    run_command("train", "--ham", "-", stdin=b"hello")
    assert run_json_command("info")[0]["path"].startswith(str(isolated_home))
    monkeypatch.setenv("SPAMFILTER_MODEL", "demo")
    assert run_json_command("info")[0]["method"] == "textbook"
    for command in (
        ["--model", tmp_path / "m", "info"],
        ["train", "--existing", "--ham", "-", "--model", "m"],
    ):
        assert b"no model at" in run_command(*command, status=1, cwd=tmp_path).stderr


def test_unready_model_gives_odds_and_reason():
    assert b"49 more ham and 50 more spam" in run_command("train", "--ham", "-", stdin=b"lunch today").stdout
    [result] = run_json_command("classify", stdin=b"lunch")
    assert (result["verdict"], result["source"]) == ("unsure", "-")
    assert result["log_odds"] < 0
    assert "50 more spam" in result["reason"]


def test_correction_shows_odds_and_can_be_forgotten_by_id(small_model, monkeypatch):
    monkeypatch.setenv("SPAMFILTER_MODEL", str(small_model.path))
    message = generate_messages(2)[1][1]
    text = run_command("train", "--ham", "-", stdin=message).stdout.decode()
    assert "1 label changed" in text
    assert "(spam), after" in text
    [result] = run_json_command("classify", stdin=message)
    assert result["log_odds"] < 0
    assert b"Forgot 1 message." in run_command("forget", "--id", result["id"]).stdout
    assert b"had not been learned" in run_command("forget", stdin=message).stdout


def test_classify_source_is_accepted_by_explain(small_model, tmp_path):
    mbox_path = write_mbox(tmp_path / "inbox.mbox", [raw for _, raw in generate_messages(5, seed=1)])
    third = run_json_command("classify", mbox_path, "--model", small_model.path)[2]
    assert (
        third.items() <= run_json_command("explain", third["source"], "--model", small_model.path)[0].items()
    )
    assert third["sender"] == "ham2@example.org"
    assert b"inbox.mbox#1" in run_command("explain", mbox_path, "--model", small_model.path, status=1).stderr


def test_attached_option_trains_on_attached_messages():
    attached_message = b"Subject: pills\n\ncheap"
    wrapper = (
        b"Content-Type: multipart/mixed; boundary=b\n\n--b\n\nlook\n--b\nContent-Type: message/rfc822\n\n"
    )
    run_command("train", "--attached", "--spam", "-", stdin=wrapper + attached_message + b"\n--b--\n")
    assert [word["spam_messages"] for word in run_json_command("words", "pills", "look")] == [1, 0]
    assert (
        b"no message attached"
        in run_command("train", "--attached", "--spam", "-", stdin=attached_message, status=1).stderr
    )


def test_invalid_input_creates_no_model(tmp_path, isolated_home):
    (tmp_path / "t.csv").write_text("label,text\nspam,a\nmaybe,b\n")
    assert b"maybe" in run_command("train", "--ham", "-", tmp_path / "t.csv", stdin=b"a", status=1).stderr
    assert (
        b"no such file" in run_command("train", "--spam", "-", "--ham", "absent", stdin=b"a", status=1).stderr
    )
    assert b"no mail" in run_command("train", "--spam", "-", stdin=b"\n", status=1).stderr
    for invalid_arguments in (
        [],
        ["--alpha", "0", "--ham", "-"],
        ["--alpha", "nan", "--ham", "-"],
        ["--method", "best"],
    ):
        run_command("train", *invalid_arguments, status=2)
    assert not list(isolated_home.rglob("*"))


def test_cost_is_stored_in_model(small_model):
    message = generate_messages(2, seed=1)[1][1]
    assert small_model.classify(message).verdict == "spam"
    run_command("train", "--cost", 1e30, "--model", small_model.path)
    assert small_model.classify(message).verdict == "unsure"


def test_top_words_cover_both_classes():
    ratios = [word["ratio"] for word in run_json_command("words", "--top", 3, "--model", "demo")]
    table = Filter("demo").table().ratio
    assert ratios == [*table[:3], *table[::-1][:3]]


def test_training_one_message_imports_no_heavy_library(small_model):
    command = [
        sys.executable,
        "-X",
        "importtime",
        SPAMFILTER,
        "train",
        "--ham",
        "-",
        "--model",
        small_model.path,
    ]
    imports = subprocess.run(
        command, input="hello", capture_output=True, text=True, check=True
    ).stderr.split()
    assert "numpy" in imports
    assert not {"sklearn", "pandas", "scipy", "joblib", "rich", "jinja2", "prometheus_client"} & set(imports)


def test_long_training_shows_progress_and_sigint_leaves_model_unchanged(small_model):
    pty_master, pty_slave = pty.openpty()
    command = [SPAMFILTER, "train", "--ham", "-", "--model", small_model.path]
    options = {"stdin": subprocess.PIPE, "stderr": pty_slave, "env": os.environ | {"TERM": "xterm"}}
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        for seed in range(3):
            for _, raw in generate_messages(3000, seed):
                process.stdin.write(b"From - Thu Jan  1 00:00:00 2026\n%s\n" % raw)
            process.stdin.flush()
            time.sleep(0.2)
        os.killpg(process.pid, signal.SIGINT)
        process.stdin.close()  # as the program before it in a pipe would
        assert process.wait(90) == 130
    terminal_output = os.read(pty_master, 2**16)
    assert b"Training" in terminal_output
    assert b"Traceback" not in terminal_output
    assert small_model.metadata.totals.message_counts == [100, 100]


def test_output_cannot_overwrite_input(tmp_path):
    (tmp_path / "a.eml").write_text("hello")
    run_command("explain", "a.eml", "--html", "./a.eml", "--model", "demo", cwd=tmp_path, status=2)
    run_command("evaluate", "--ham", "a.eml", "--spam", "-", "--scores", "a.eml", cwd=tmp_path, status=2)
    assert (tmp_path / "a.eml").read_text() == "hello"


def test_export_is_utf8_in_any_locale_and_invalid_export_creates_no_model(tmp_path):
    run_command("train", "--ham", "-", stdin="café".encode())
    export = run_command("export", "-", env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout
    assert "café".encode() in export
    run_command(
        "import",
        "-",
        "--model",
        tmp_path / "m",
        stdin=export.replace(b'"weight": ', b'"weight": 1'),
        status=1,
    )
    assert not (tmp_path / "m").exists()


def test_piped_maildir_does_not_train_inbox_as_spam(tmp_path):
    for directory, (_, raw) in zip(("Maildir/cur", "Maildir/.Junk/cur"), generate_messages(2), strict=True):
        (tmp_path / directory).mkdir(parents=True)
        (tmp_path / directory / "1:2,S").write_bytes(raw)
    archive = subprocess.check_output(["tar", "-c", "Maildir/cur", "Maildir/.Junk"], cwd=tmp_path)
    assert b"Learned 0 ham and 1 spam" in run_command("train", "--spam", "-", stdin=archive).stdout


def test_closed_stdout_defers_mail():
    run_command("filter", stdin=b"Subject: a\n\nb", preexec_fn=lambda: os.close(1), status=75)
