"""The `allow` command."""

from tests.support import generate_messages, run_command, run_json_command


def test_allow_edits_the_list_and_protects_senders(small_model):
    model, spam = ["--model", small_model.path], generate_messages(2, seed=1)[1][1]
    assert b"empty" in run_command("allow", *model).stderr

    assert run_command("allow", "@Example.org", *model).stdout == b"Allowed @example.org\n"
    assert b"already" in run_command("allow", "@example.org", *model).stdout
    assert run_command("allow", *model).stdout == b"@example.org\n"
    assert run_json_command("classify", *model, stdin=spam)[0]["verdict"] == "unsure"

    assert run_command("allow", "--remove", "@example.org", *model).stdout == b"Removed @example.org\n"
    assert small_model.classify(spam).verdict == "spam"


def test_allow_is_scoped_to_the_user(small_model):
    run_command("allow", "bob@example.org", "--user", "ann", "--model", small_model.path)
    assert small_model.for_user("ann").get_allowlist() == ["bob@example.org"]
    assert small_model.get_allowlist() == []


def test_allow_rejects_bad_arguments(small_model):
    model = ["--model", small_model.path]
    assert b"nonsense" in run_command("allow", "ann@example.org", "nonsense", *model, status=2).stderr
    assert b"--remove" in run_command("allow", "--remove", *model, status=2).stderr
    assert small_model.get_allowlist() == []
