"""The invariants of scopes, over random sequences of commands, and the sequences that once broke them."""

import io
import math
import random
import re

import numpy as np
import pytest

from harness.corpora import read_stream
from spamfilter import Filter, Mail
from spamfilter.training.refit import refit_model
from spamfilter.training.trainer import Trainer
from tests.store.support import require_empty_cluster
from tests.support import build_mails, generate_messages

USERS = ("ann", "bob", "cat")
MAX_INFLUENCE = math.log(20)
SITE_MAILS = build_mails(generate_messages(120))
PUBLIC_MAILS = [mail._replace(public=True) for mail in build_mails(generate_messages(40, seed=1))]
# Each message has its own sender, and a word that no other has.
MESSAGES = [
    re.sub(rb"From: \w+", b"From: sender%d" % index, raw) + b"secret%dx\n" % index
    for index, (_, raw) in enumerate(generate_messages(16, seed=2))
]
PROBES = [*MESSAGES, *(raw for _, raw in generate_messages(20, seed=3))]


def generate_commands(rng, scopes=(None, *USERS)):
    """Yield (action, user, label, message indexes). Most labels are right."""
    for _ in range(10):
        action = rng.choice(["train", "correct", "correct", "forget", "remove"])
        label = rng.choice(["ham", "spam"])
        first_index = (label == "spam") != (rng.random() < 0.3)
        yield (
            action,
            rng.choice(scopes),
            label,
            rng.sample(range(first_index, len(MESSAGES), 2), rng.randint(1, 3)),
        )


def apply_command(site, action, user, label, indexes):
    user_filter, messages = site.for_user(user), [MESSAGES[index] for index in indexes]
    if action in ("train", "correct"):
        user_filter.learn_all([(message, label) for message in messages], sure=action == "correct")
    elif action == "forget":
        user_filter.forget_ids(map(site.compute_message_id, messages))
    elif user in [user.name for user in site.users()]:
        site.remove_user(user)


def refit(site):
    Trainer(site._store).run_transaction(refit_model)


def compute_log_odds(site, user=None, messages=PROBES):
    return np.array([verdict.log_odds for verdict in site.for_user(user).classify_all(messages)])


def compute_all_views(site):
    return [compute_log_odds(site, user).tolist() for user in (None, *USERS)]


def retrain_samples(samples, rng):
    """Return a model in memory that was trained on `samples` in another order, and then refitted."""
    site, groups = Filter(":memory:"), {}
    raws = {
        site.compute_message_id(mail): mail.raw for mail in [*SITE_MAILS, *PUBLIC_MAILS, *map(Mail, MESSAGES)]
    }
    for sample in rng.sample(samples, len(samples)):
        mail = Mail(raws[sample.message_id], label=("ham", "spam")[sample.label], public=sample.is_public)
        groups.setdefault((sample.user, sample.selection, rng.randrange(2)), []).append(mail)
    for (user, selection, _), mails in groups.items():
        trainer = Trainer(site._store, user=user)
        documents = trainer.read_documents(mail._replace(sure=bool(selection)) for mail in mails)
        trainer.train_documents(documents, selection)
    refit(site)
    return site


@pytest.fixture(
    params=[("sqlite", 0), ("sqlite", 1), ("sqlite", 2), ("postgres", 3), ("postgres", 4)], ids=str
)
def site_and_rng(request, tmp_path):
    store_name, seed = request.param
    with Filter(require_empty_cluster().url if store_name == "postgres" else tmp_path / "model") as site:
        site.learn_all(SITE_MAILS + PUBLIC_MAILS * (seed % 2))
        yield site, random.Random(seed)


def test_refitted_model_depends_only_on_its_samples(site_and_rng):
    site, rng = site_and_rng
    for command in generate_commands(rng):
        apply_command(site, *command)
        site.info(check=True)
    refit(site)
    assert compute_all_views(site) == compute_all_views(retrain_samples(site.get_samples(), rng))


def test_removing_user_gives_model_that_never_had_them(site_and_rng):
    site, rng = site_and_rng
    expected = Filter(":memory:")
    expected.learn_all(SITE_MAILS + PUBLIC_MAILS * any(sample.is_public for sample in site.get_samples()))
    for command in [*generate_commands(rng), ("correct", "ann", "ham", [1, 2])]:
        apply_command(site, *command)
        if command[1] != "ann":
            apply_command(expected, *command)
    site.remove_user("ann")
    refit(expected)
    assert compute_all_views(site) == compute_all_views(expected)
    for user in (None, *USERS):
        verdicts = [
            [verdict.verdict for verdict in model.for_user(user).classify_all(PROBES)]
            for model in (site, expected)
        ]
        assert verdicts[0] == verdicts[1]


def test_corrections_hold_and_ham_stays_private(site_and_rng):
    site, rng = site_and_rng
    messages = {site.compute_message_id(message): message for message in MESSAGES}
    spam_words = b"winner cash prize cheap pills offer click urgent lottery bonus"
    for command in generate_commands(rng):
        apply_command(site, *command)
        samples = [sample for sample in site.get_samples() if sample.message_id in messages]
        for sample in samples:
            message, owner = messages[sample.message_id], site.for_user(sample.user or None)
            if sample.is_correction:
                assert (owner.classify(message).log_odds > 0) == sample.label
            if sample.is_correction and not sample.label:
                assert owner.classify(message.partition(b"\n")[0] + b"\n\n" + spam_words).verdict != "spam"
            is_only_copy = sum(other.message_id == sample.message_id for other in samples) == 1
            if is_only_copy and sample.user and not sample.label:
                secret = message.split()[-1].decode()
                for viewer in {None, *USERS} - {sample.user}:
                    assert secret not in [clue.token for clue in site.for_user(viewer).explain(secret).clues]


def test_one_user_moves_others_by_factor_of_twenty_at_most(site_and_rng):
    site, rng = site_and_rng
    before = compute_log_odds(site, "bob")
    for command in generate_commands(rng, ["ann"]):
        apply_command(site, *command)
        assert np.abs(compute_log_odds(site, "bob") - before).max() <= MAX_INFLUENCE


def test_export_preserves_every_view(site_and_rng, tmp_path):
    site, rng = site_and_rng
    for command in generate_commands(rng):
        apply_command(site, *command)
    site.for_user("ann").allow("@example.net")
    site.export(tmp_path / "export")
    copy = Filter(":memory:")
    copy.import_(io.BytesIO((tmp_path / "export").read_bytes()))
    assert compute_all_views(copy) == compute_all_views(site)
    assert copy.for_user("ann").get_allowlist() == ["@example.net"]


@pytest.fixture(scope="module")
def real_model(public_stream, tmp_path_factory):
    with Filter(tmp_path_factory.mktemp("real") / "model") as site:
        site.learn_all(build_mails(public_stream[:1200]))
        return site


@pytest.fixture
def real_site(real_model, tmp_path):
    real_model.copy_to(path=tmp_path / "model")
    with Filter(tmp_path / "model") as site:
        yield site


def count_junked(spam_filter, messages):
    return sum(verdict.verdict == "spam" for verdict in spam_filter.classify_all(messages))


def replace_sender(raw):
    return b"From: jo@friend.example\n" + re.sub(rb"(?im)^From[: ].*\n", b"", raw)


@pytest.mark.parametrize("has_other_user", [False, True])
def test_rescue_and_junked_list_hold_without_other_users(has_other_user, real_site, public_stream):
    bob, later = real_site.for_user("bob"), public_stream[1200:]
    from_friend = [replace_sender(raw) for label, raw in later if label == "spam"][:51]
    posts = [raw for label, raw in later if label == "ham" and b"<fork.xent.com>" in raw][:130]
    if has_other_user:
        real_site.for_user("ann").learn(later[-1][1], later[-1][0])
    bob.learn(from_friend[0], "ham")
    bob.learn_all([(post, "spam") for post in posts[:30]], sure=True)
    if has_other_user:
        real_site.remove_user("ann")
    assert count_junked(bob, from_friend[1:]) == 0
    assert count_junked(bob, posts[30:]) >= 60
    assert count_junked(real_site, posts[30:]) == 0


@pytest.mark.parametrize("batch_size", [1, 30])
@pytest.mark.parametrize("stream_name", ["enron1", "inbox"])
def test_junking_unseen_kind_has_bounded_influence(stream_name, batch_size, real_site, corpora):
    ham = [raw for label, raw in read_stream(corpora / stream_name) if label == "ham"][:230]
    before = compute_log_odds(real_site, "carol", ham)
    for start in range(0, 30, batch_size):
        real_site.for_user("bob").learn_all(
            [(raw, "spam") for raw in ham[start : start + batch_size]], sure=True
        )
    assert 0.5 < np.abs(compute_log_odds(real_site, "carol", ham) - before).max() <= MAX_INFLUENCE


def test_site_keeps_samples_that_removed_user_had_too(tmp_path):
    site = Filter(tmp_path / "model")
    site.for_user("ann").learn_all(SITE_MAILS)
    site.learn_all(SITE_MAILS)
    site.remove_user("ann")
    assert site.info(check=True).items() >= {"ham": 60, "spam": 60, "live": True}.items()


def test_site_correction_holds_after_user_made_it_first(real_site, public_stream):
    first, second = [raw for label, raw in public_stream[1200:1300] if label == "spam"][:2]
    real_site.for_user("ann").learn(first, "ham")
    real_site.learn(first, "ham")
    real_site.for_user("bob").learn(second, "spam")
    assert real_site.for_user("carol").classify(first).verdict == "ham"


@pytest.mark.parametrize("user", [None, "ann"])
def test_public_corpus_yields_to_own_mail(user, public_stream, corpora):
    public = [mail._replace(public=True) for mail in build_mails(public_stream[:1500])]
    own = read_stream(corpora / "inbox")
    error_counts = []
    for mails in ([], public):
        spam_filter = Filter(":memory:", user=user)
        spam_filter.learn_all([*mails, *build_mails(own[:100])])
        log_odds = compute_log_odds(spam_filter, user, [raw for _, raw in own[100:500]])
        is_spam = np.array([label == "spam" for label, _ in own[100:500]])
        error_counts.append((log_odds[~is_spam, None] > log_odds[is_spam]).sum())
    assert error_counts[1] < 1.2 * error_counts[0]
    spam_filter.info(check=True)


@pytest.mark.parametrize("label", ["ham", "spam"])
def test_training_guesses_does_not_confirm_private_token(label, small_model):
    small_model.for_user("ann").learn("your door code is zq21x", "ham")
    guesses, bob = [f"zq{number}x" for number in range(18, 24)], small_model.for_user("bob")
    bob.learn(" ".join(guesses), label)
    refit(small_model)
    small_model.for_user("ann").learn("the code is still zq21x", "ham")
    assert len({(word.ham_count, word.spam_count) for word in bob.words(*guesses)}) == 1


def test_training_only_junk_does_not_lose_ham(real_site, corpora):
    stream = read_stream(corpora / "lists")
    ham, spam = ([raw for label, raw in stream if label == name][:200] for name in ("ham", "spam"))
    bob = real_site.for_user("bob")
    bob.learn_all((raw, "spam") for raw in spam)
    assert count_junked(bob, ham) <= count_junked(real_site, ham) + 1


def test_threshold_ignores_public_corpus_once_users_make_model_ready():
    site = Filter(":memory:")
    site.learn_all(mail._replace(public=True) for mail in build_mails(generate_messages(800)))
    for seed, user in enumerate(USERS, 1):
        site.for_user(user).learn_all(build_mails(generate_messages(60, seed)))
    assert site.for_user("new").summary()["spam_odds"] > 4 * site.summary()["cost"]


def test_textbook_model_with_public_and_own_mail_is_consistent():
    site = Filter(":memory:", method="textbook")
    site.learn_all(PUBLIC_MAILS)
    for action in ("correct", "forget"):
        apply_command(site, action, None, "ham", [0])
        site.info(check=True)


def test_other_users_see_vocabulary_of_site_user():
    site = Filter(":memory:", site_user="ann")
    site.for_user("ann").learn_all(SITE_MAILS)
    assert site.for_user("bob").top_words(3) == site.top_words(3) != []
