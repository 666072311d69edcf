"""Each user has their own view of one model."""

import io
import math
import random

import pytest

from spamfilter import Filter
from tests.support import build_mails, generate_messages, run_command, run_json_command

NEWSLETTER_WORDS = (
    "garden roses compost weekly tulips mulch pruning seeds harvest shed meeting agenda lunch notes"
)
SPAM_WORDS = "casino jackpot roulette winner cash prize cheap pills offer click urgent"


def build_newsletter(index, words=NEWSLETTER_WORDS, sender="news@garden.example"):
    filler = " ".join(f"word{n}" for n in random.Random(index).sample(range(200), 6))
    return f"From: {sender}\nSubject: issue {index}\n\n{words} {filler}\n"


def build_campaign_message(index):
    return build_newsletter(index, SPAM_WORDS, f"x{index}@casino.example")


@pytest.fixture
def site(small_model):
    """Return a model that two users have trained."""
    small_model.learn_all(build_mails(generate_messages(500, seed=1)))
    for name, (label, raw) in zip(("yan", "zoe"), generate_messages(2, seed=2), strict=True):
        small_model.for_user(name).learn(raw, label)
    return small_model


def test_new_user_gets_global_verdicts_without_writing(site):
    before = site.path.read_bytes()
    assert site.for_user("new").classify(build_newsletter(1)) == site.classify(build_newsletter(1))
    assert site.for_user("new").explain(build_newsletter(1)).verdict == site.classify(build_newsletter(1))
    assert not site.for_user("new").forget(generate_messages(1)[0][1])
    assert site.path.read_bytes() == before


def test_site_user_trains_for_all_users(small_model):
    message = generate_messages(2)[1][1]
    assert small_model.for_user("ann").learn(message, "ham").ham == 1
    assert small_model.for_user("bob").classify(message).log_odds > 0
    run_command("train", "--site-user", "Ann", "--model", small_model.path)
    assert small_model.for_user("bob").classify(message).log_odds < 0
    assert small_model.info(check=True)["site_user"] == "ann"
    run_command("train", "--site-user", "", "--model", small_model.path)
    assert small_model.for_user("bob").classify(message).log_odds > 0
    assert small_model.for_user("ANN ").classify(message).log_odds < 0
    assert small_model.info(check=True)["site_user"] is None


def test_one_user_does_not_make_model_ready_for_others(tmp_path):
    site = Filter(tmp_path / "model")
    site.for_user("ann").learn_all(build_mails(generate_messages(400)))
    assert [site.for_user(user).summary()["live"] for user in ("ann", "bob", None)] == [True, False, False]
    assert "--site-user" in site.summary()["reason"]


def test_one_user_cannot_junk_ham_of_another(site):
    ann, bob = site.for_user("ann"), site.for_user("bob")
    bob.learn(build_newsletter(100), "ham")
    for index in range(22):
        ann.learn(build_newsletter(index), "spam")
        assert ann.classify(build_newsletter(index)).log_odds > 0
    assert ann.classify(build_newsletter(50)).verdict == "spam"
    assert bob.classify(build_newsletter(50)).verdict == "ham"
    assert site.classify(build_newsletter(50)).verdict != "spam"
    site.info(check=True)


def test_many_users_cannot_junk_rescued_sender(site):
    bob = site.for_user("bob")
    bob.learn(build_newsletter(100), "ham")
    for index in range(12):
        site.for_user(f"user{index}").learn(build_newsletter(index), "spam")
    assert site.classify(build_newsletter(50)).verdict == "spam"
    assert bob.classify(build_newsletter(50)).verdict != "spam"
    site.learn_all(build_mails(generate_messages(200, seed=3)))  # triggers a refit
    assert bob.classify(build_newsletter(100)).log_odds < 0
    site.info(check=True)


def test_one_user_cannot_allow_campaign_globally(site):
    site.learn_all((build_campaign_message(index), "spam") for index in range(1000, 1010))
    before = site.classify(build_campaign_message(999)).log_odds
    site.for_user("ann").learn_all(
        ((build_campaign_message(index), "ham") for index in range(900)), sure=True
    )
    assert site.for_user("ann").classify(build_campaign_message(999)).verdict == "ham"
    assert site.classify(build_campaign_message(999)).verdict == "spam"
    assert site.classify(build_campaign_message(999)).log_odds > before - 4


def test_reports_of_several_users_protect_others(site):
    def build_mild_spam(index):
        return build_newsletter(
            index, "crypto wallet airdrop token claim seed phrase verify", "a@coin.example"
        )

    assert site.classify(build_mild_spam(50)).verdict != "spam"
    for index in range(4):
        site.for_user(f"user{index}").learn(build_mild_spam(index), "spam")
    assert site.for_user("new").classify(build_mild_spam(50)).verdict == "spam"


def test_samples_are_private_to_their_user(site):
    secret = "From: doctor@clinic.example\nSubject: xylophonic results\n\ncash prize xylophonic\n"
    ann, bob = site.for_user("ann"), site.for_user("bob")
    ann.learn(secret, "ham")
    ann.note_sent(["From: ann@example.org\nTo: x1@casino.example\n\nhi"])
    bob.learn(build_newsletter(1), "spam")

    def dump_visible_data(user):
        explanation = user.explain("cash prize", precedents=99)
        views = [user.learned(), user.learned(search="cash"), user.examples("cash"), user.top_words(999)]
        return str([*views, explanation.to_dict(), list(user.table().token)])

    assert "xylophonic" in dump_visible_data(ann)
    assert "xylophonic" not in dump_visible_data(bob)
    assert bob.words("xylophonic")[0].ham_messages == 0
    assert (ann.explain(secret).learned, bob.explain(secret).learned) == ("ham", None)
    assert [user.classify(build_campaign_message(1)).verdict for user in (ann, bob, site)] == [
        "unsure",
        "spam",
        "spam",
    ]


def test_user_explanation_sums_to_log_odds(site):
    ann = site.for_user("ann")
    ann.learn(build_newsletter(1), "spam")
    explanation = ann.explain(build_newsletter(2))
    product = math.log(explanation.prior_odds) + sum(reason.log_factor for reason in explanation.reasons)
    assert product == pytest.approx(ann.classify(build_newsletter(2)).log_odds)
    assert product > site.classify(build_newsletter(2)).log_odds


def test_user_quota_is_enforced(tmp_path):
    site = Filter(tmp_path / "model", ledger_mb=1)
    site.learn_all(build_mails(generate_messages(400)))
    site.for_user("bob").learn(build_newsletter(1), "ham")
    site.for_user("ann").learn_all(build_mails(generate_messages(2000, seed=1)), sure=True)
    ann, bob = site.users()
    assert (ann.ham + ann.spam < 250, bob.ham, len(site.learned())) == (True, 1, 401 + ann.ham + ann.spam)
    site.info(check=True)


def test_administrator_lists_exports_and_removes_users(small_model, tmp_path, monkeypatch):
    monkeypatch.setenv("SPAMFILTER_MODEL", str(small_model.path))
    before = small_model.table()
    run_command("train", "--spam", "-", "--user", "Ann", stdin=build_newsletter(1).encode())
    run_command("train", "--ham", "-", "--user", "bob", stdin=build_newsletter(1).encode())
    small_model.for_user("ann").note_sent(["From: ann@example.org\nTo: x1@casino.example\n\nhi"])
    assert [(user["name"], user["ham"], user["spam"]) for user in run_json_command("users")] == [
        ("ann", 0, 1),
        ("bob", 1, 0),
    ]
    assert [sample["label"] for sample in run_json_command("learned", "--user", "ann")] == ["spam"]

    copy, user_model = Filter(tmp_path / "copy"), Filter(tmp_path / "own")
    copy.import_(io.BytesIO(run_command("export", "-").stdout))
    assert copy.for_user("ann").classify(build_newsletter(2)) == small_model.for_user("ann").classify(
        build_newsletter(2)
    )
    user_model.import_(io.BytesIO(run_command("export", "-", "--user", "ann").stdout))
    assert [sample.subject for sample in user_model.learned()] == ["issue 1"]

    run_command("users", "--remove", "ann")
    assert small_model.classify(build_newsletter(1)).log_odds < 0
    assert small_model.for_user("ann").classify(build_campaign_message(1)).verdict == "spam"
    run_command("users", "--remove", "bob")
    assert small_model.table().equals(before)
    assert b"garden" not in small_model.path.read_bytes()
    assert b"has not trained" in run_command("users", "--remove", "bob", status=1).stderr


@pytest.mark.parametrize("method", ["weighted", "textbook"])
@pytest.mark.parametrize("users", [["ann"], ["ann", "bob"]])
@pytest.mark.parametrize("operation", ["forget", "remove"])
def test_user_cannot_erase_global_samples(method, users, operation, tmp_path):
    site, pairs = Filter(tmp_path / "model", method=method), generate_messages(200)
    site.learn_all(build_mails(pairs))
    before, message = site.get_labels(sample.id for sample in site.learned()), pairs[0][1]
    assert not site.for_user("ann").forget(message)
    for name in users:
        site.for_user(name).learn(message, "spam")
    for name in reversed(users):
        site.remove_user(name) if operation == "remove" else site.for_user(name).forget(message)
    assert site.get_labels(before) == before
    assert (len(site.learned()), site.users()) == (200, [])
    site.info(check=True)


def test_one_wrong_correction_does_not_junk_mailing_list(public_stream, tmp_path):
    site = Filter(tmp_path / "model")
    site.learn_all(build_mails(public_stream[:600]))
    site.for_user("ann").learn(public_stream[601][1], "spam")
    bob, (label, post) = site.for_user("bob"), public_stream[602]
    assert label == "ham"
    bob.learn(post, "spam")
    assert bob.classify(post).verdict == "spam"
    ham = [raw for label, raw in public_stream[1000:1400] if label == "ham"]
    assert sum(verdict.verdict == "spam" for verdict in bob.classify_all(ham)) <= 3
