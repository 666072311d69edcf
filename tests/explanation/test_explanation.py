"""Reasons, precedents and counterfactuals, each of which regroups the same product."""

import math
import pickle

import pytest
from hypothesis import given

from harness.corpora import read_stream
from spamfilter import Filter, SpamClassifier, to_frame
from spamfilter.classification import compute_spam_threshold_odds
from spamfilter.explanation.passages import MAX_PASSAGE_LENGTH, split_passages
from tests.report.messages import HTML_MESSAGE, MESSAGE_TEXTS
from tests.support import build_mails, generate_messages, run_command


def assert_reasons_sum_to_log_odds(explanation):
    reasons = explanation.reasons
    assert len(reasons) <= 16
    product = math.log(explanation.prior_odds) + sum(reason.log_factor for reason in reasons)
    assert product == pytest.approx(explanation.verdict.log_odds, abs=1e-9)
    for reason in reasons:
        assert sum(word.log_factor for word in reason.words) == pytest.approx(reason.log_factor, abs=1e-9)


def get_reason_texts(explanation, kind):
    return [reason.text for reason in explanation.reasons if reason.kind == kind]


@pytest.fixture(params=["weighted", "textbook"])
def model(request, tmp_path):
    with Filter(tmp_path / "model", method=request.param) as spam_filter:
        spam_filter.learn_all(build_mails(generate_messages(200)))
        yield spam_filter


@given(MESSAGE_TEXTS)
def test_reasons_sum_to_log_odds_for_arbitrary_text(text):
    assert_reasons_sum_to_log_odds(SpamClassifier().fit([text, "lunch café"], ["spam", "ham"]).explain(text))


@given(MESSAGE_TEXTS)
def test_passages_partition_text_within_length_limit(text):
    assert "".join(split_passages(text)) == text
    assert all(len(passage) <= MAX_PASSAGE_LENGTH for passage in split_passages(text))


@pytest.mark.parametrize(
    "expected",
    [
        [
            "I write to you on behalf of Dr. J. Obi, e.g. about $2.5m. ",
            "Please send me the details of your bank.",
        ],
        [
            "A mail program broke this line at its margin, so\nit goes on here.\n\n",
            "A new paragraph follows it",
        ],
        ["> What they wrote reaches the margin of the line\n", "and this is what I answered to it"],
        ["お世話になっております。" * 3, "ご回答の方をよろしくお願いいたします。"],
    ],
)
def test_passages_end_at_sentence_boundaries(expected):
    assert split_passages("".join(expected)) == expected


def test_named_reasons_cover_and_quote_real_mail(corpora, tmp_path):
    spam_filter, modern = Filter(tmp_path / "model"), build_mails(read_stream(corpora / "modern"))
    spam_filter.learn_all(modern[:200])
    named_fractions = []
    for mail in modern[200:]:
        explanation = spam_filter.explain(mail)
        assert_reasons_sum_to_log_odds(explanation)
        named_magnitude = sum(
            abs(reason.log_factor) for reason in explanation.reasons if reason.kind != "rest"
        )
        named_fractions.append(
            named_magnitude / sum(abs(reason.log_factor) for reason in explanation.reasons)
        )
        normalize = explanation.attribution.feature_set.normalize
        for reason in explanation.reasons:
            if reason.kind == "passage":
                normalized_text = normalize(reason.text).decode()
                assert all(word.word in normalized_text for word in reason.words), reason
    assert sorted(named_fractions)[len(named_fractions) // 2] > 0.9


def test_section_summaries(small_model):
    raw = (
        b"Reply-To: boss@elsewhere.example\nX-Mailer: BulkBlaster 9\nList-Id: Deals <deals.bulk.example>\n"
        + HTML_MESSAGE
    )
    small_model.learn(raw, "ham")
    explanation = small_model.explain(raw)
    assert get_reason_texts(explanation, "sender") == ["spam1@example.org; replies to elsewhere.example"]
    assert get_reason_texts(explanation, "subject") == ["Urgent lottery bonus"]
    assert get_reason_texts(explanation, "links") == ["pills.example"]
    assert get_reason_texts(explanation, "list") == ["deals.bulk.example"]
    assert get_reason_texts(explanation, "recipients") == ["you@home.example"]
    assert "BulkBlaster 9" in get_reason_texts(explanation, "program")[0]
    assert any(
        name in get_reason_texts(explanation, "route")[0] for name in ("relay.bulk.example", "203.0.113.9")
    )
    assert "Dear Mr. Smith, you are the WINNER of a cash prize!" in get_reason_texts(explanation, "passage")


def test_hidden_text_is_separate_reason(small_model):
    raw = b"Received: by x\nContent-Type: text/html\n\n<img src=a><p hidden>Dear Ann"
    small_model.learn(raw, "spam")
    assert get_reason_texts(small_model.explain(raw), "hidden") == ["text that is not shown"]


def test_attribution_is_aligned_when_normalization_changes_lengths(model):
    padding = "Ｗｉｄｅ ﬁgures, 賞金 and cafe\u0301s\u200b ™ are longer or shorter once folded. " * 20
    sentence = "Our winner gets a cash prize in the lottery."
    [reason] = [
        reason
        for reason in model.explain(f"{padding}{sentence} {padding}").reasons
        if reason.text == sentence
    ]
    assert {word.word for word in reason.words} == {"winner", "cash", "prize", "lottery"}
    assert all(
        set(phrase.split()) & {"winner", "cash", "prize", "lottery"} for phrase in reason.excerpt.phrases
    )


def test_short_message_is_grouped_by_word(model):
    explanation = model.explain("Subject: Cash\n\ncash for lunch")
    assert sorted(get_reason_texts(explanation, "word")) == ["cash", "lunch"]
    assert_reasons_sum_to_log_odds(explanation)


@pytest.mark.parametrize("raw", [b"", b"zebra", b"Subject: cash\n\n", b"cash. " * 200_000], ids=len)
def test_edge_case_messages_are_explained(model, raw):
    explanation = model.explain(raw, without=["links"], precedents=3)
    assert explanation.verdict == model.classify(raw)
    assert explanation.to_dict()["reasons"] == [] or raw.count(b"cash")
    assert "Verdict" in explanation._repr_html_()


@pytest.mark.parametrize(
    ("without", "reduced_text"),
    [
        (["CASH"], "Subject: prize\n\nThe prize: lunch and subject notes"),
        (["cash prize"], "Subject: prize\n\nThe : lunch and subject notes cash"),
        (["lunch cash"], "Subject: prize\n\nThe prize: and subject notes"),
        (["subject"], "Subject:\n\nThe cash prize: lunch and subject notes cash"),
        (['"subject"', "notes"], "Subject: prize\n\nThe cash prize: lunch and cash"),
        (["text"], "Subject: prize\n\n"),
    ],
)
def test_counterfactual_equals_verdict_of_reduced_text(model, without, reduced_text):
    original = "Subject: prize\n\nThe cash prize: lunch and subject notes cash"
    model.learn("the subject: the prize and cash", "spam")
    explanation = model.explain(original, without=without)
    assert explanation.verdict.log_odds == pytest.approx(model.classify(reduced_text).log_odds)
    assert explanation.omission.real == model.classify(original)
    assert_reasons_sum_to_log_odds(explanation)


@pytest.mark.parametrize(
    ("raw", "kind"),
    [
        ("cash for lunch", "word"),
        (
            HTML_MESSAGE
            + b"".join(b"\n\nThe cash prize number %d is waiting for you." % index for index in range(20)),
            "rest",
        ),
    ],
    ids=["word", "rest"],
)
def test_every_reason_kind_can_be_omitted(model, raw, kind):
    model.learn(raw, "spam")
    original = model.explain(raw)
    kinds = {reason.kind for reason in original.reasons}
    assert kind in kinds
    for selector in kinds:
        assert model.explain(raw, without=selector).omission.unmatched_selectors == []
    omitted_count = sum(len(reason.word_indexes) for reason in original.reasons if reason.kind == kind)
    remaining_count = model.explain(raw, without=kind).attribution.occurrences.words_per_line.sum()
    assert remaining_count == original.attribution.occurrences.words_per_line.sum() - omitted_count


def test_decisive_reasons_are_sufficient_and_minimal(model):
    sentences = [
        f"Here is the {words} that we spoke of." for words in ("cash prize", "cheap pills offer", "bonus")
    ]
    sentences += ["Click for the urgent lottery, winner."]
    decisive = [reason.text for reason in model.explain(" ".join(sentences)).decisive]
    others = [sentence for sentence in sentences if sentence not in decisive]
    assert decisive
    assert model.classify(" ".join(others)).log_odds < math.log(compute_spam_threshold_odds(model.metadata))
    assert all(model.classify(" ".join([*others, text])).verdict == "spam" for text in decisive)


def test_precedents_sum_to_count_contributions(model):
    model.learn("Subject: Regatta\n\nregatta regatta at the boathouse", "spam")
    explanation = model.explain("regatta regatta at the boathouse, with cash", precedents=1000)
    found = explanation.precedents
    assert (found[0].subject, found[0].label) == ("Regatta", "spam")
    assert found == sorted(found, key=lambda precedent: -abs(precedent.log_factor))
    expected = sum(clue.power * math.log((clue.spam + 1) / (clue.ham + 1)) for clue in explanation.clues)
    assert sum(precedent.log_factor for precedent in found) == pytest.approx(expected)


def test_learned_reports_training_label(small_model):
    label, raw = generate_messages(200)[1]
    assert (small_model.explain(raw).learned, small_model.explain(HTML_MESSAGE).learned) == (label, None)
    assert small_model.explain(raw, live=True).learned == label


def test_explanation_applies_allowlist(small_model):
    small_model.note_sent([b"From: me@home.example\nTo: spam1@example.org\n\nHello"])
    verdict = small_model.explain(HTML_MESSAGE).verdict
    assert verdict == small_model.classify(HTML_MESSAGE)
    assert (verdict.verdict, verdict.reason) == ("unsure", "you have written to its sender")


def test_explanation_is_unaffected_by_later_training(small_model):
    expected, explanation = small_model.explain(HTML_MESSAGE).to_dict(), small_model.explain(HTML_MESSAGE)
    small_model.learn(HTML_MESSAGE, "ham")
    assert pickle.loads(pickle.dumps(explanation)).to_dict() == expected


def test_results_convert_to_data_frames(small_model):
    explanation = small_model.explain(HTML_MESSAGE)
    frame = explanation.to_frame()
    assert frame["factor"].prod() == pytest.approx(math.exp(explanation.verdict.log_odds))
    assert frame["probability"].iloc[-1] == pytest.approx(explanation.verdict.probability)
    clues = to_frame(explanation.clues)
    assert clues["factor"].tolist() == pytest.approx((clues["ratio"] ** clues["power"]).tolist())
    verdicts = list(small_model.classify_all(["cash", "lunch"]))
    assert to_frame(verdicts)["probability"].tolist() == [verdict.probability for verdict in verdicts]


def test_user_view_shows_own_contribution_and_hides_other_users(small_model):
    news = "From: news@garden.example\nSubject: {}\n\nroses, compost and tulips for the meeting"
    ann, bob = small_model.for_user("ann"), small_model.for_user("bob")
    bob.learn(news.format("for Bob alone"), "ham")
    ann.learn(news.format("for Ann alone"), "spam")
    new_message = news.format("spring")

    record = ann.explain(new_message, precedents=100).to_dict()
    assert record["site_log_odds"] == pytest.approx(small_model.classify(new_message).log_odds)
    assert record["site_log_odds"] + record["own_log_factor"] == pytest.approx(
        ann.classify(new_message).log_odds
    )
    assert record["own_log_factor"] > 0
    assert next(clue for clue in record["clues"] if clue["token"] == "roses")["own_spam"] > 0
    assert [precedent["subject"] for precedent in record["precedents"]] == ["for Ann alone"]
    assert [sample.subject for sample in ann.examples("roses")] == ["for Ann alone"]
    [roses] = ann.words("roses")
    assert (roses.ham_messages, roses.ham_learned, roses.spam_messages, roses.spam_learned) == (
        0,
        100,
        1,
        101,
    )

    ids_by_user = {
        precedent.user: precedent.id
        for precedent in small_model.explain(new_message, precedents=100).precedents
    }
    assert ids_by_user["bob"] == small_model.compute_message_id(news.format("for Bob alone"))
    text = run_command(
        "explain", "--user", "ann", "--precedents", "--model", small_model.path, stdin=new_message.encode()
    ).stdout
    assert b"your own samples multiply" in b" ".join(text.split()) and b" --user ann --ham-id" in text
    assert (
        b"Bob"
        not in text + run_command("words", "roses", "--user", "ann", "--model", small_model.path).stdout
    )


def test_counterfactual_selects_word_in_one_field(small_model):
    explanation = small_model.explain("From: spam1@example.org\n\nspam1 example cash", without="From:Example")
    assert (
        explanation.verdict.log_odds
        == small_model.classify("From: spam1@.org\n\nspam1 example cash").log_odds
    )
    assert explanation.verdict.log_odds != explanation.omission.real.log_odds


def test_tied_names_keep_input_order(small_model):
    def build_link_message(hosts):
        return "Content-Type: text/html\n\n" + "".join(
            f'<a href="http://{host}">lunch</a> ' for host in hosts
        )

    hosts = [f"{first}{second}.b.c.d.e.example" for first in "pqr" for second in "abcdefghij"]
    message = build_link_message(hosts)
    small_model.learn(message, "spam")
    for host in ("b", "b.c", "b.c.d", "e.example"):
        small_model.learn(build_link_message([host]), "ham")
    [links] = [reason for reason in small_model.explain(message).reasons if reason.kind == "links"]
    assert links.text.startswith(f"{hosts[0]}, {hosts[1]} and")


def test_records_have_documented_keys(small_model):
    record = small_model.explain(HTML_MESSAGE, precedents=1).to_dict()
    assert list(record["reasons"][0]) == "kind text log_factor decisive".split()
    assert list(record["clues"][0]) == "token where ham spam ratio power own_ham own_spam".split()
    assert list(record["precedents"][0]) == "id label log_factor sender subject correction trust user".split()
