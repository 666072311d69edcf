"""The selection of the default model when accounts exist."""

import json

import pytest

from tests.apps.imap.messages import build_message
from tests.support import generate_messages, run_command, write_mbox


@pytest.fixture
def get_model_info(run_cli):
    return lambda *options: json.loads(run_cli("info", "--json", *options).splitlines()[0])


@pytest.fixture
def train_on_ham(run_cli, tmp_path):
    return lambda: run_cli(
        "train", "--ham", write_mbox(tmp_path / "ham", [raw for _, raw in generate_messages(5)])
    )


def test_first_account_uses_existing_default_model(train_on_ham, user_with_mail, run_imap, get_model_info):
    train_on_ham()
    run_imap(*user_with_mail.login_options)
    assert (get_model_info()["ham"], get_model_info()["spam"]) == (75, 70)


def test_train_updates_account_model(user, run_imap, run_cli):
    run_cli("train", "--cost", 10**9)
    user.append_messages("INBOX", build_message("spam", "pitch"))
    assert "1 unsure" in run_imap()


def test_second_account_has_separate_model_and_commands_name_theirs(
    user, run_imap, run_cli, get_model_info, find_account_files
):
    first_model, other_user = get_model_info()["path"], user.server.create_user(["Junk"])
    assert "there is no Archive" in " ".join(run_imap(*user.login_options, "--user", other_user.name).split())
    assert "choose with --user" in run_imap(status=2)
    [second_path] = find_account_files("model.sqlite")
    output = run_cli("train", "--cost", 5)
    assert (
        get_model_info()["path"] == first_model
        and f"the model of {user.name} at" in output
        and str(second_path) in output
    )
    assert "the model of" not in run_cli("info", "--model", second_path)
    filtered = run_command("filter", stdin=build_message("spam", "pitch"))
    assert b"X-Spam-Flag: YES" in filtered.stdout and not filtered.stderr


def test_model_of_only_account_is_default(user_with_mail, run_imap, get_model_info, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_imap(*user_with_mail.login_options, "--model", "named.sqlite")
    monkeypatch.chdir("/")
    assert run_imap() == "Nothing new.\n" and get_model_info()["path"] == str(tmp_path / "named.sqlite")


@pytest.mark.parametrize("name", ["notes.txt", "notes.txt/model.sqlite", "."])
def test_invalid_model_is_not_saved(user, run_imap, get_model_info, tmp_path, name):
    (tmp_path / "notes.txt").write_text("hello")
    run_imap("--model", tmp_path / name, status=1)
    assert run_imap() == "Nothing new.\n" and get_model_info()["ham"] == 70


def test_environment_model_applies_only_to_new_account(user_with_mail, run_imap, tmp_path, monkeypatch):
    monkeypatch.setenv("SPAMFILTER_MODEL", str(tmp_path / "one"))
    assert str(tmp_path / "one") in run_imap(*user_with_mail.login_options)
    assert run_imap() == "Nothing new.\n"
    monkeypatch.setenv("SPAMFILTER_MODEL", str(tmp_path / "another"))
    assert "not $SPAMFILTER_MODEL" in run_imap() and not (tmp_path / "another").exists()


@pytest.mark.parametrize("text", ['{"ho', "[]", '{"model": 3, "number": "one"}'])
def test_corrupt_settings_do_not_block_delivery(user, find_account_files, text):
    find_account_files("settings.json")[0].write_text(text)
    assert b"X-Spam-Flag: YES" in run_command("filter", stdin=build_message("spam", "pitch")).stdout


def test_database_url_is_printed_without_password(user, run_imap, find_account_files, run_cli):
    run_imap(*user.login_options, "--user", user.server.create_user().name)
    second_path = max(
        find_account_files("settings.json"), key=lambda path: json.loads(path.read_text())["number"]
    )
    second_path.write_text(
        json.dumps(json.loads(second_path.read_text()) | {"model": "postgresql://me:secret@db/spam"})
    )
    output = run_cli("info")
    assert "--model postgresql://me@db/spam" in output and "secret" not in output
