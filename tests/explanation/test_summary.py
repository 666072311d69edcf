"""The rules of the summary and of the reasons' labels, as properties of real mail."""

import math
import re

import pytest

from harness.corpora import read_stream
from spamfilter import Filter
from spamfilter.explanation import explain_message
from spamfilter.explanation.naming import DIFFUSE_NAME, MIN_CARRIER_LOG_RATIO
from spamfilter.explanation.sections import KIND_BY_FIELD, SECTIONS
from spamfilter.mail.raw import Mail
from spamfilter.report.summary import name_reason
from spamfilter.report.terminal import sanitize_text
from spamfilter.store import open_store
from spamfilter.tokens.normalization import normalize_words
from spamfilter.training.batch import MAX_PART_BYTES
from tests.support import build_mails, generate_messages

TRAINING_COUNT, TEST_COUNT = 200, 60


@pytest.fixture(scope="module", params=["modern", "inbox", "lists"])
def real_model(request, corpora, tmp_path_factory):
    """Return a model of real mail, and its explanations of held-out messages."""
    stream = read_stream(corpora / request.param)
    mails = build_mails(stream[:: len(stream) // (TRAINING_COUNT + TEST_COUNT)])
    with Filter(tmp_path_factory.mktemp("summary") / "model") as spam_filter:
        spam_filter.learn_all(mails[:TRAINING_COUNT])
        yield spam_filter, list(map(spam_filter.explain, mails[TRAINING_COUNT:][:TEST_COUNT]))


@pytest.fixture
def explanations(real_model):
    return real_model[1]


def rank_side(explanation, sign):
    """Return the indexes of the reasons whose log factors have `sign`, strongest first."""
    magnitudes = {index: reason.log_factor * sign for index, reason in enumerate(explanation.reasons)}
    return sorted(
        (index for index in magnitudes if magnitudes[index] > 0), key=lambda index: -magnitudes[index]
    )


def test_summary_names_strongest_reason_and_skips_no_stronger_one(explanations):
    for explanation in explanations:
        sign = math.copysign(1, explanation.verdict.log_odds)
        supporting = rank_side(explanation, sign)
        specific = [index for index in supporting if explanation.reasons[index].kind != "rest"]
        assert {*supporting[:1], *specific[:1]} <= set(explanation.summary_reasons)
        for order in (supporting, rank_side(explanation, -sign)):
            named = [index for index in explanation.summary_reasons if index in order]
            assert named == order[: len(named)]


def test_summary_text_has_exactly_its_reasons_in_order(explanations):
    for explanation in explanations:
        record = explanation.to_dict()
        names = [
            sanitize_text(name_reason(explanation.reasons[index])) for index in record["summary_reasons"]
        ]
        match = re.fullmatch(f"(.*){'(.*)'.join(map(re.escape, names))}(.*)", record["summary"])
        assert match, (record["summary"], names)
        assert not re.search(r"“|\bits (?!tokens)|small clues", "".join(match.groups()))


def test_summary_claims_about_weight_are_true(explanations):
    for explanation in explanations:
        if explanation.verdict.verdict == "unsure":
            continue
        summary, sign = explanation.summary, math.copysign(1, explanation.verdict.log_odds)
        log_prior_odds = sign * math.log(explanation.prior_odds)
        factors = [log_prior_odds, *(sign * reason.log_factor for reason in explanation.reasons)]
        support = sum(factor for factor in factors if factor > 0)
        opposition = support - sum(factors)
        assert ("Against that" in summary) == (opposition >= 0.15 * support)
        rest_decided = explanation.reasons[-1].kind == "rest" and factors[-1] == max(factors)
        assert ("above all for many small clues" in summary) == rest_decided


def test_section_label_has_its_strongest_token(explanations):
    checked_count = 0
    for explanation in explanations:
        for reason in explanation.reasons:
            if reason.kind not in ("route", "links"):  # the others may be named by a role, as "in a thread"
                continue
            clues = [
                clue
                for clue in explanation.clues
                if KIND_BY_FIELD.get(clue.token.partition(":")[0].encode()) == reason.kind
                and ":" in clue.token
                and clue.log_factor * reason.log_factor > 0
            ]
            if reason.label == DIFFUSE_NAME:
                assert abs(math.log(clues[0].ratio)) < MIN_CARRIER_LOG_RATIO
            elif reason.label.startswith("“") or re.fullmatch(r"[\d.]+", reason.label):
                strongest = [clue for clue in clues if clue.ratio == pytest.approx(clues[0].ratio)]
                label_words = normalize_words(reason.label).decode().split()
                assert any(clue.token.partition(":")[2] in label_words for clue in strongest)
                checked_count += 1
    assert checked_count


def test_quotation_is_from_its_reason_and_more_than_one_short_word(explanations):
    for explanation in explanations:
        for reason in explanation.reasons:
            assert reason.label or reason.kind not in SECTIONS
            if reason.kind in ("passage", "subject"):
                quotation = reason.label.removeprefix("…").removesuffix("…")
                assert quotation in reason.text
                assert len(quotation) > 4 or len(reason.text.strip("> ")) <= 4


def test_every_shown_clue_can_be_looked_up(real_model):
    spam_filter, explanations = real_model
    clues = {clue.token: clue for explanation in explanations[:6] for clue in explanation.clues[::5]}
    words = spam_filter.words(*clues)
    assert [word.token for word in words] == list(clues)
    assert [word.ratio for word in words] == pytest.approx([clue.ratio for clue in clues.values()])
    assert all(word.ham_messages + word.spam_messages for word in words)


def test_stored_sample_is_explained_with_odds_of_its_message(corpora, tmp_path):
    with Filter(tmp_path / "model") as spam_filter:
        mails = build_mails(read_stream(corpora / "lists")[::150] + read_stream(corpora / "inbox")[::60])
        mails = [mail for mail in mails if len(mail.raw) < MAX_PART_BYTES]  # longer text is stored truncated
        spam_filter.learn_all(mails)
        for mail in mails:
            expected = spam_filter.classify(mail)
            explanation = spam_filter.explain_sample(expected.id)
            assert explanation.verdict.log_odds == pytest.approx(expected.log_odds)
            assert "Verdict" in explanation._repr_html_()


@pytest.mark.parametrize(
    "header",
    [
        "Authentication-Results: mx.home.example; spf={} smtp.mailfrom=shop.example",
        "Received-SPF: {} (mx.home.example: domain of shop.example)",
    ],
)
def test_route_is_labeled_by_spf_result_and_not_by_shared_server(tmp_path, header):
    def add_route(raw, result):
        received = "Received: from relay.shop.example ([8.8.4.4]) by mx.home.example; date"
        trace = f"{header.format(result)}\n{received}\n"
        return trace.encode() + raw

    results = {"ham": "pass", "spam": "fail"}
    with Filter(tmp_path / "model") as spam_filter:
        spam_filter.learn_all(
            (add_route(raw, results[label]), label) for label, raw in generate_messages(200)
        )
        explanation = spam_filter.explain(add_route(b"Subject: word1\n\nword2", "fail"))
    assert [reason.text for reason in explanation.reasons if reason.kind == "route"] == ["SPF failed"]
    assert "its route (SPF failed)" in explanation.summary


@pytest.mark.parametrize("text", ["cash prize winner pills lunch", "cash", "lunch notes agenda", "zebra"])
def test_printed_explanation_uses_label_names(small_model, text):
    snapshot = open_store(small_model.path).read_snapshot()
    printed = str(explain_message(snapshot, Mail(text.encode()), label_names=("ok", "junk")))
    assert "prior odds" in printed and "junk" in printed and "\x1b" not in printed
    assert not re.search(r"\b(ham|spam)\b", printed)


@pytest.mark.parametrize(("other_link", "expected_suffix"), [("", ""), ("http://b.example/", " and 1 more")])
def test_word_in_path_is_named_with_its_host(tmp_path, other_link, expected_suffix):
    def build_message(index, *urls):
        links = "".join(f"<a href={url}>here</a> " for url in urls if url)
        return f"Subject: {index}\nContent-Type: text/html\n\n{links}"

    with Filter(tmp_path / "model.sqlite") as model:
        for index in range(4):
            model.learn(build_message(index, f"http://site{index}.example/claim"), "spam")
            model.learn(build_message(index, f"http://site{index}.example/agenda"), "ham")
        reasons = model.explain(build_message(9, other_link, "http://a.example/claim")).reasons
    [text] = [reason.text for reason in reasons if reason.kind == "links"]
    assert text == f"“claim” in a link to a.example{expected_suffix}"


def test_quotation_in_summary_has_no_final_period(explanations):
    assert any("the passage “" in explanation.summary for explanation in explanations)
    assert not any(re.search(r"\w\.”\.", explanation.summary) for explanation in explanations)
