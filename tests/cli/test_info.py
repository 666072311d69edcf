"""The output of `info` for one user."""

from tests.support import build_mails, generate_messages, run_command, run_json_command


def test_info_reports_user_counts_beside_global_counts(small_model):
    small_model.for_user("ann").learn_all(build_mails(generate_messages(3, seed=1)))
    small_model.for_user("bob").learn("Claim your cash prize", "spam")

    for name, user_counts in (("Ann", (2, 1)), ("newcomer", (0, 0))):
        [summary] = run_json_command("info", "--model", small_model.path, "--user", name)
        assert (summary["user"], summary["own_ham"], summary["own_spam"]) == (name.lower(), *user_counts)
        assert (summary["ham"], summary["spam"]) == (102, 102)
    assert b"by bob" in run_command("info", "--model", small_model.path, "--user", "bob").stdout
    assert "user" not in small_model.info()
