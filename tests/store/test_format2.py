"""Each kind of model that format 2 could hold keeps its samples, users, contacts and verdicts."""

import json
from compression import gzip
from statistics import median

import pytest

from spamfilter import Filter
from spamfilter.contacts import find_allowlist_match
from spamfilter.mail.addresses import Correspondents
from tests.store.support import RELEASED_DIRECTORY
from tests.support import build_mails, generate_messages

# In each, one user (or the site) has written to pal@, rescued friend@ and junked shop@.
OWNERS = {
    "sole-user": "ann",  # the only user, who has also relabeled a message of the site's
    "first-user": "ann",  # trained the whole model before bob came
    "extension": "ann",  # as ann+news
    "public": None,  # the public corpus and the site
    "textbook": "ann",
    "full": "ann",  # the only user, with tombstones
}
PRIVATE_KINDS = ["first-user", "extension"]


def get_export_path(kind):
    return RELEASED_DIRECTORY / f"format-2-{kind}.jsonl.gz"


def import_model(kind):
    spam_filter = Filter(":memory:")
    with get_export_path(kind).open("rb") as export:
        spam_filter.import_(export)
    return spam_filter


def is_protected(spam_filter, sender):
    """These models are too small to junk any message, so a verdict would not show the protection."""
    return bool(find_allowlist_match(Correspondents(sender=sender.encode()), spam_filter._view.get_contacts))


@pytest.mark.parametrize("kind", OWNERS)
def test_samples_keep_label_user_and_correction(kind):
    records = map(json.loads, gzip.decompress(get_export_path(kind).read_bytes()).splitlines())
    expected = {
        (record["id"].partition("/")[0], record["user"].partition("+")[0]): record
        for record in records
        if "id" in record
    }
    spam_filter = import_model(kind)
    spam_filter.info(check=True)
    actual = {(sample.message_id, sample.user): sample for sample in spam_filter.get_samples()}
    for key, record in expected.items():
        sample = actual.pop(key)
        assert (sample.label, sample.is_correction) == (record["label"] == "spam", record["correction"])
        assert sample.is_public == record["public"]
    assert not any(user for _, user in actual)
    assert len(actual) == {"sole-user": 1, "textbook": 1, "first-user": 40}.get(kind, 0)
    assert {user.name for user in spam_filter.users()} == {user for _, user in expected} - {""}


@pytest.mark.parametrize("kind", OWNERS)
def test_every_view_still_separates_the_classes(kind):
    spam_filter, messages = import_model(kind), [raw for _, raw in generate_messages(20, seed=7)]
    for user in (None, "ann", "bob", "new"):
        log_odds = [verdict.log_odds for verdict in spam_filter.for_user(user).classify_all(messages)]
        ham, spam = log_odds[::2], log_odds[1::2]
        assert median(ham) < 0 < min(spam) and max(ham) < min(spam)


@pytest.mark.parametrize("kind", OWNERS)
def test_contacts_stay_protected(kind):
    owner = import_model(kind).for_user(OWNERS[kind])
    assert is_protected(owner, "pal@example.com") and is_protected(owner, "friend@example.net")
    assert not is_protected(owner, "shop@example.net")


@pytest.mark.parametrize("kind", PRIVATE_KINDS)
def test_contacts_and_tokens_of_one_of_several_users_are_private(kind):
    spam_filter = import_model(kind)
    for user in (None, "ann", "bob"):
        view = spam_filter.for_user(user)
        is_token_known = view.classify("diagnosis").log_odds != view.classify("zeppelin").log_odds
        assert is_token_known == is_protected(view, "pal@example.com") == (user == "ann")


def test_sole_user_can_revert_a_correction_for_the_site():
    spam_filter = import_model("sole-user")
    assert spam_filter.metadata.settings.site_user == "ann"
    spam_filter.for_user("ann").learn(b"From: shop@example.net\nSubject: receipt\n\nthanks\n", "ham")
    assert is_protected(spam_filter, "shop@example.net")


@pytest.mark.parametrize(("kind", "message_count"), [("full", 120), ("first-user", 40)])
def test_repeated_training_changes_nothing(kind, message_count):
    spam_filter = import_model(kind)
    expected = spam_filter.get_samples()
    result = spam_filter.for_user("ann").learn_all(build_mails(generate_messages(message_count)))
    assert result.known == message_count
    assert spam_filter.get_samples() == expected


def test_tombstones_of_former_site_user_are_found(tmp_path):
    import_model("full").copy_to(tmp_path / "model")
    with Filter(tmp_path / "model", site_user="") as spam_filter:
        spam_filter.store_settings()
        assert spam_filter.for_user("ann").learn_all(build_mails(generate_messages(120))).known == 120
        assert spam_filter.for_user("bob").learn_all(build_mails(generate_messages(120))).known == 0
