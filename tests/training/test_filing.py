"""Training on mail as people really file it: wrong labels, moves, floods and full training sets."""

import json
import random
from collections import Counter
from email.utils import formatdate
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import filing
from harness.corpora import read_stream
from spamfilter import Filter, Mail
from spamfilter.model.metadata import ModelMetadata, Settings
from spamfilter.store.consistency import is_consistent
from spamfilter.tokens.document import build_documents
from spamfilter.tokens.feature_set import ALL_FEATURES
from spamfilter.training.batch import TrainingBatch
from spamfilter.training.operations import apply_batch, forget_samples
from spamfilter.training.transaction import ModelTransaction
from tests.support import build_mails, generate_messages, run_command, run_json_command, write_mbox

SPAM_MESSAGE = b"Subject: winner\n\nwinner cash prize cheap pills offer click urgent lottery bonus\n"


def add_dates(pairs, year):
    date = formatdate((year - 1970) * 365.25 * 86400 + 10**6).encode()
    return [(label, b"Date: %s\n%s" % (date, raw)) for label, raw in pairs]


def count_junked(spamfilter, pairs):
    """Return the numbers of ham and of spam among `pairs` that are classified as spam."""
    verdicts = spamfilter.classify_all(raw for _, raw in pairs)
    junked = [label for (label, _), verdict in zip(pairs, verdicts, strict=True) if verdict.verdict == "spam"]
    return junked.count("ham"), junked.count("spam")


@pytest.fixture(scope="module")
def public_model(public_stream, tmp_path_factory):
    with Filter(tmp_path_factory.mktemp("public") / "model") as spamfilter:
        spamfilter.learn_all(build_mails(public_stream[:1500]))
        return spamfilter


@pytest.fixture
def trained(public_model, tmp_path):
    public_model.copy_to(tmp_path / "model")
    return Filter(tmp_path / "model")


def test_only_wrong_labels_are_suspect(public_model, public_stream, tmp_path):
    rng, training = random.Random(1), build_mails(public_stream[:1500])
    noisy_mails = [
        mail._replace(label=filing.OPPOSITE_LABEL[mail.label]) if rng.random() < 0.03 else mail
        for mail in training
    ]
    wrong = {
        public_model.compute_message_id(noisy)
        for noisy, original in zip(noisy_mails, training, strict=True)
        if noisy != original
    }
    spamfilter = Filter(tmp_path / "model")
    result = spamfilter.learn_all(noisy_mails)
    suspect_ids = {message.id for message in spamfilter.learned(doubts=True)}
    assert result.doubts == len(suspect_ids)
    assert len(suspect_ids & wrong) >= 0.85 * max(len(suspect_ids), len(wrong))
    assert public_model.summary()["doubts"] <= 2
    (lost, caught), (_, clean) = (
        count_junked(model, public_stream[4000:]) for model in (spamfilter, public_model)
    )
    assert lost <= 4
    assert caught >= 0.93 * clean


def test_training_is_order_independent(public_stream, corpora, tmp_path):
    mailboxes = [[pair for pair in public_stream[:600] if pair[0] == label] for label in ("ham", "spam")]
    mailboxes.append([pair for pair in read_stream(corpora / "enron1")[:1200] if pair[0] == "ham"])
    forwards, backwards = Filter(tmp_path / "forwards"), Filter(tmp_path / "backwards")
    for forward_pairs, backward_pairs in zip(mailboxes, mailboxes[::-1], strict=True):
        forwards.learn_all(build_mails(forward_pairs))
        backwards.learn_all(build_mails(backward_pairs[::-1]))
    assert list(forwards.classify_all(build_mails(public_stream[-50:]))) == list(
        backwards.classify_all(build_mails(public_stream[-50:]))
    )


@pytest.mark.parametrize("flood", ["cron", "campaign", "expanding"])
def test_flood_does_not_degrade_model(flood, trained, public_stream):
    held_out, spam = (
        public_stream[5000:],
        next(mail for mail in build_mails(public_stream) if mail.label == "spam"),
    )
    floods = {
        "cron": filing.generate_cron_reports(6000),
        "campaign": filing.generate_campaign(spam, 2000),
        "expanding": [filing.build_expanding_mail()],
    }
    (lost, caught), prior, learned = (
        count_junked(trained, held_out),
        trained.explain("a").prior_odds,
        trained.learned(),
    )
    Filter(trained.path, ledger_mb=8).learn_all(floods[flood])
    lost_after, caught_after = count_junked(trained, held_out)
    assert lost_after <= lost + 2
    assert caught_after >= 0.95 * caught
    assert trained.explain("a").prior_odds == pytest.approx(prior, rel=0.4)
    assert len(trained.get_labels(message.id for message in learned)) >= 0.98 * len(learned)


def test_spam_like_ham_is_learned(trained, corpora):
    ham = [pair for pair in read_stream(corpora / "modern") if pair[0] == "ham"]
    assert trained.learn_all(build_mails(ham[:30])).doubts <= 3
    assert count_junked(trained, ham[30:])[0] <= 1


def test_correction_survives_refit_eviction_and_retraining(tmp_path):
    spamfilter, junk = Filter(tmp_path / "model", ledger_mb=0.3), [(SPAM_MESSAGE, "spam")]
    spamfilter.learn_all([*build_mails(generate_messages(200)), *junk])
    assert spamfilter.learn(SPAM_MESSAGE, "ham").moved == 1
    for night in range(1, 6):
        assert spamfilter.classify(SPAM_MESSAGE).log_odds < 0
        assert (
            spamfilter.learn_all([*build_mails(generate_messages(3**night, seed=night)), *junk]).overruled
            == 1
        )
    assert spamfilter.classify(SPAM_MESSAGE).log_odds < 0
    assert spamfilter.learn_all(junk, sure=True).moved == 1


@pytest.mark.parametrize("sure", [False, True])
@pytest.mark.parametrize("count", [50, 400, 2500])
def test_repeated_training_is_idempotent(count, sure, tmp_path):
    spamfilter, pairs = Filter(tmp_path / "model", ledger_mb=0.3), generate_messages(count)
    corpus = build_mails([*pairs, ("ham", pairs[1][1])])
    first = spamfilter.learn_all(corpus, sure)
    assert first[:5] == (count // 2 + 1, count // 2 - 1, 0, 1, 1)
    assert first.left == count - len(spamfilter.learned())
    before = spamfilter.path.read_bytes()
    assert spamfilter.learn_all(corpus, sure)[:6] == (0, 0, 0, count + 1, 1, 0)
    assert spamfilter.path.read_bytes() == before


def test_evicted_sample_can_be_corrected_and_forgotten(tmp_path):
    spamfilter, pairs = Filter(tmp_path / "model", ledger_mb=0.1), generate_messages(300)
    spamfilter.learn_all(build_mails(pairs))
    assert spamfilter.learn(pairs[0][1], "spam").moved == 1
    assert spamfilter.classify(pairs[0][1]).log_odds > 0
    assert spamfilter.forget(pairs[1][1])
    assert spamfilter.learn_all(build_mails(pairs)).spam == 1


@pytest.mark.parametrize("users", [[None], ["ann"], ["bob", "ann"], [None, "bob", "ann"]])
def test_evicted_sample_is_not_parsed_again_for_same_user(users, tmp_path):
    site, pairs = Filter(tmp_path / "model", ledger_mb=0.1), generate_messages(300)
    results = [site.for_user(user).learn_all(build_mails(pairs)) for user in users]
    assert results[-1].ham + results[-1].spam == 300
    with patch("spamfilter.tokens.document.build_document", side_effect=AssertionError):
        assert site.for_user(users[-1]).learn_all(build_mails(pairs)).known == 300


@pytest.mark.parametrize("years", [range(2005, 2025), range(2024, 2004, -1)])
@pytest.mark.parametrize("is_single_batch", [True, False])
def test_eviction_keeps_prior_and_old_ham_but_not_old_spam(years, is_single_batch, tmp_path):
    spamfilter, mailboxes = Filter(tmp_path / "model", ledger_mb=0.4), []
    for label, multiplier in (("spam", 1), ("ham", 3)):
        mailboxes += [
            add_dates(
                [pair for pair in generate_messages(40 * multiplier, seed=year) if pair[0] == label], year
            )
            for year in years
        ]
    for pairs in [[pair for mbox in mailboxes for pair in mbox]] if is_single_batch else mailboxes:
        spamfilter.learn_all(build_mails(pairs))
    kept = Counter(
        (sample.label, int(sample.subject.split()[1][:4]) >= 2020) for sample in spamfilter.learned()
    )
    assert kept["ham", False] > kept["ham", True]
    assert kept["spam", False] < 2 * kept["spam", True]  # there was three times as much
    assert spamfilter.explain("a").prior_odds == pytest.approx(1 / 3, rel=0.2)


def test_eviction_keeps_every_kind_of_ham(public_stream, corpora, tmp_path):
    spamfilter = Filter(tmp_path / "model", ledger_mb=3)
    spamfilter.learn_all(build_mails(public_stream[:1500]))
    later_ham = [pair for pair in read_stream(corpora / "enron1") if pair[0] == "ham"][:1500]
    assert spamfilter.learn_all(build_mails(add_dates(later_ham, 2026))).left > 1000
    lost, caught = count_junked(spamfilter, public_stream[5000:])
    assert lost <= 2
    assert caught >= 200


def test_training_only_on_corrections_keeps_model_accurate_and_ready(corpora):
    documents = build_documents(build_mails(read_stream(corpora / "enron3")), ALL_FEATURES)
    summary, stayed_ready = filing.simulate_corrections(
        documents, lambda label, decision: (decision == "spam") != (label == "spam")
    )
    assert stayed_ready
    assert summary["ham_lost"]["share"] <= 0.001
    assert summary["spam_caught"]["share"] > 0.75


def test_spam_corrections_do_not_make_model_unready(small_model):
    small_model.learn_all(
        (mail for mail in build_mails(generate_messages(900, seed=1)) if mail.label == "spam"), sure=True
    )
    assert small_model.summary()["ready"]


ACTIONS = st.tuples(
    st.sampled_from(["ham", "spam", "forget"]), st.booleans(), st.sets(st.integers(0, 11), min_size=1)
)


@settings(max_examples=60)
@given(st.lists(ACTIONS, max_size=8))
def test_labels_follow_precedence_and_counts_stay_consistent(actions):
    transaction, documents = (
        ModelTransaction(ModelMetadata()),
        build_documents(build_mails(generate_messages(12)), ALL_FEATURES),
    )
    expected = {}
    for action, sure, indexes in actions:
        selected = [documents[index]._replace(label=action, is_correction=sure) for index in indexes]
        if action == "forget":
            forget_samples(transaction, [document.message_id for document in selected])
            expected = {
                id: value
                for id, value in expected.items()
                if id not in {document.message_id for document in selected}
            }
            continue
        apply_batch(transaction, TrainingBatch(selected, Settings()))
        for document in selected:
            label, correction = expected.get(document.message_id, (action == "spam", False))
            if sure or not correction:
                expected[document.message_id] = (action == "spam", sure or label != (action == "spam"))
    assert {
        sample.message_id: (sample.label, sample.is_correction)
        for sample in transaction.training_set.get_samples()
    } == expected
    assert is_consistent(transaction.build_snapshot())


def test_suggested_commands_resolve_suspect_labels(tmp_path, monkeypatch):
    monkeypatch.setenv("SPAMFILTER_MODEL", str(tmp_path / "model"))
    pairs = generate_messages(600)
    mailboxes = {
        label: [raw for true_label, raw in pairs if true_label == label] for label in ("ham", "spam")
    }
    mailboxes["ham"] += [
        b"From: spam1@example.org\n" + SPAM_MESSAGE.replace(b"winner\n", b"%d\n" % n) for n in range(3)
    ]
    options = [
        part for label in mailboxes for part in (f"--{label}", write_mbox(tmp_path / label, mailboxes[label]))
    ]
    assert b"3 suspect labels" in run_command("train", *options).stdout
    [first, *_] = run_json_command("learned", "--doubts")
    assert first.items() >= {"label": "ham", "correction": False, "sender": "spam1@example.org"}.items()
    assert first["trust"] < 0.5
    assert first["learned_at"].startswith("20")

    for line in (-3, -1, -2):
        hint = run_command("learned", "--doubts").stdout.decode().splitlines()[line]
        run_command(*hint.partition("spamfilter ")[2].split())
    assert b"No message looks misfiled" in run_command("learned", "--doubts").stdout
    assert b"suspect label" not in run_command("train", *options[2:]).stdout
    resolved = run_json_command("learned", "--search", "Winner cash prize cheap pills offer")
    assert sorted((sample["label"], sample["correction"]) for sample in resolved) == [
        ("ham", True),
        ("spam", True),
    ]
    assert b"no sample in the training set" in run_command("train", "--ham-id", "0123abcd", status=1).stderr


def test_single_message_source_is_correction_in_large_batch(small_model, tmp_path):
    (tmp_path / "one.eml").write_bytes(SPAM_MESSAGE)
    mbox = write_mbox(
        tmp_path / "mbox",
        [SPAM_MESSAGE, *(raw for label, raw in generate_messages(60, seed=1) if label == "spam")],
    )
    text = run_command(
        "train", "--spam", mbox, "--ham", tmp_path / "one.eml", "--model", small_model.path
    ).stdout
    assert text.count(b"odds before") == 1
    assert [sample.subject for sample in small_model.learned() if sample.correction] == ["winner"]


def test_evaluate_trains_on_flipped_labels_and_scores_true_ones(tmp_path):
    rows = [json.dumps({"label": label, "text": raw.decode()}) for label, raw in generate_messages(300)]
    (tmp_path / "mail.jsonl").write_text("\n".join(rows))
    [result] = run_json_command("evaluate", tmp_path / "mail.jsonl", "--wrong-labels", 1)
    assert result["one_minus_roca_percent"] > 95
    assert "flipped" in result["protocol"]


def test_learn_all_accepts_pairs_paths_and_mails(tmp_path):
    spamfilter, mbox = (
        Filter(tmp_path / "model"),
        write_mbox(tmp_path / "mbox", [raw for _, raw in generate_messages(3)]),
    )
    assert spamfilter.learn_all([("cheap pills", "spam"), (mbox, "ham"), Mail(b"x", label="spam")])[:2] == (
        3,
        2,
    )
    assert len(list(spamfilter.classify_all(mbox))) == 3
    with pytest.raises(TypeError, match="with its label"):
        spamfilter.learn_all(["cheap pills"])


def test_message_moved_to_junk_and_back_is_ham(tmp_path):
    pairs = generate_messages(200)
    ham, spam = ([raw for true_label, raw in pairs if true_label == label] for label in ("ham", "spam"))

    def train_nightly(inbox, junk):
        run_command(
            "train", "--ham", write_mbox(tmp_path / "a", inbox), "--spam", write_mbox(tmp_path / "b", junk)
        )
        return Counter((sample.label, sample.correction) for sample in Filter().learned())

    train_nightly(ham, spam)
    assert train_nightly(ham[1:], [*spam, ham[0]])["spam", True] == 1
    assert train_nightly(ham, [*spam, ham[0]])["spam", True] == 1  # a copy in its old directory
    assert train_nightly(ham, spam) == {("ham", True): 1, ("ham", False): 99, ("spam", False): 100}


def test_swapped_labels_are_undone_by_retraining(tmp_path):
    ham_path, spam_path = (
        write_mbox(
            tmp_path / name, [raw for true_label, raw in generate_messages(200) if true_label == label]
        )
        for name, label in (("a", "ham"), ("b", "spam"))
    )
    run_command("train", "--ham", ham_path, "--spam", spam_path)
    before = Filter().table()
    run_command("train", "--ham", spam_path, "--spam", ham_path)
    run_command("train", "--ham", ham_path, "--spam", spam_path)
    assert Filter().table().equals(before)
    assert not any(sample.correction for sample in Filter().learned())


@pytest.mark.parametrize("initial_count", [40, 1040])
def test_swapped_labels_are_undone_in_full_training_set(initial_count, tmp_path):
    pairs = add_dates(generate_messages(40), 2010) + add_dates(generate_messages(1000, seed=1), 2020)
    ham_path, spam_path = (
        write_mbox(tmp_path / name, [raw for true_label, raw in pairs if true_label == label])
        for name, label in (("a", "ham"), ("b", "spam"))
    )
    spamfilter = Filter(tmp_path / "model", ledger_mb=0.1)
    right, swapped = [(ham_path, "ham"), (spam_path, "spam")], [(ham_path, "spam"), (spam_path, "ham")]
    spamfilter.learn_all(build_mails(pairs[:initial_count]))
    assert spamfilter.learn_all(swapped).moved == initial_count
    assert spamfilter.learn_all(right).moved == len(pairs)
    assert spamfilter.learn_all(right).overruled == 0


def test_evicted_move_is_not_undone_by_old_copy(tmp_path):
    spamfilter, ham = Filter(tmp_path / "model", ledger_mb=0.1), [raw for _, raw in generate_messages(200)]
    archive, junk = write_mbox(tmp_path / "archive", ham), write_mbox(tmp_path / "junk", ham)
    spamfilter.learn_all([(archive, "ham")])
    assert spamfilter.learn_all([(junk, "spam")]).left
    assert spamfilter.learn_all([(archive, "ham")]).overruled == 200


def test_enlarged_training_set_refills(small_model):
    assert Filter(small_model.path, ledger_mb=0.1).store_settings().left > 100
    Filter(small_model.path, ledger_mb=80).learn_all(build_mails(generate_messages(200)))
    assert small_model.info(check=True).items() >= {"ham": 100, "spam": 100}.items()


def test_failed_train_relabels_nothing(small_model):
    before, id = small_model.path.read_bytes(), small_model.learned()[0].id
    for invalid_options in (["--spam-id", "deadbeef"], ["--spam", "absent"]):
        run_command("train", "--ham-id", id, *invalid_options, "--model", small_model.path, status=1)
    assert small_model.path.read_bytes() == before


@pytest.mark.parametrize("labels", [("ham", "spam"), ("spam", "ham")])
def test_message_under_both_labels_is_ham(labels, tmp_path):
    [(_, raw)] = generate_messages(1)
    spamfilter = Filter(tmp_path / "model")
    assert spamfilter.learn_all(build_mails((label, raw) for label in labels)).contradicted == 1
    assert [sample.label for sample in spamfilter.learned()] == ["ham"]
