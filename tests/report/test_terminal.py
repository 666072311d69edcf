"""Terminal and CSV output."""

import csv
import math
import re
from itertools import batched

import pytest
from hypothesis import example, given

from harness.corpora import read_stream
from spamfilter import Filter, SpamClassifier
from spamfilter.report.explanation import format_explanation
from spamfilter.report.terminal import ANSI_STYLE, measure_width
from tests.report.messages import HTML_MESSAGE, INJECTION_MESSAGE, LONG_WORD_MESSAGE, MESSAGE_TEXTS
from tests.support import build_mails, generate_messages, run_command, run_json_command, write_mbox


def parse_number(text):
    return float(text.replace(",", ""))


@pytest.mark.parametrize("options", [["--all"], ["--prior", "0.2", "--top", "1"]])
@pytest.mark.parametrize("model", ["demo", None])
def test_printed_clue_factors_multiply_to_final_odds(model, options, small_model):
    message = b"Subject: cash prize\n\nthanks for the notes; click for a cheap bonus offer, urgent review"
    text = run_command(
        "explain", "--model", model or small_model.path, *options, stdin=message
    ).stdout.decode()
    first, *steps, last = re.search(r"^prior odds.*^final odds[^\n]*", text, re.S | re.M)[0].splitlines()
    odds = parse_number(first.split()[-1])
    for step in steps:
        *cells, factor, cumulative_odds = step.replace("×", "").split()
        if "other clue" not in step:
            assert parse_number(cells[-2]) ** parse_number(cells[-1]) == pytest.approx(
                parse_number(factor), rel=2e-3
            )
        assert odds * parse_number(factor) == pytest.approx(parse_number(cumulative_odds), rel=2e-3)
        odds = parse_number(cumulative_odds)
    assert odds == parse_number(last.split()[-1])
    assert ("other clue" in text) == ("--all" not in options) or len(steps) < 13

    equation = re.search(r"”: (\(.*?) = ([\d.,e+-]*\d)", " ".join(text.split()))
    terms = list(map(parse_number, re.findall(r"[\d.,]+", equation[1])))
    spam_count, spam_total, ham_count, ham_total = map(sum, batched(terms, 2, strict=True))
    assert spam_count / spam_total / (ham_count / ham_total) == pytest.approx(
        parse_number(equation[2]), rel=3e-3
    )


def test_odds_outside_float_range_are_formatted():
    assert re.search(
        rb"final odds += [\d.]+e\+\d{4}",
        run_command("explain", "--model", "demo", stdin=b"cash " * 5000).stdout,
    )


def test_control_characters_are_escaped(small_model, tmp_path):
    path = tmp_path / "\x1b[2J.eml"
    path.write_bytes(INJECTION_MESSAGE)
    commands = (
        ["train", "--spam", path],
        ["classify", path],
        ["explain", path, "--all"],
        ["explain", path, "--words", "--precedents", "--without", "\x1b[2J"],
        ["words", "cash"],
        ["words", "\x1b[2J"],
    )
    for command in (*commands, ["forget", path], ["forget", path], ["classify", path, "--json"]):
        result = run_command(*command, "--model", small_model.path)
        assert (result.stdout + result.stderr).decode().replace("\n", "").isprintable()


def test_csv_escapes_formulas(small_model, tmp_path):
    small_model.learn(INJECTION_MESSAGE, "ham")
    run_command("words", "--csv", tmp_path / "words.csv", "--model", small_model.path)
    rows = list(csv.DictReader((tmp_path / "words.csv").read_text("utf-8-sig").splitlines()))
    tokens = [row["token"] for row in rows]
    assert len(rows) == small_model.info()["vocabulary"]
    assert {"'= cmd", "'@ sum", "'- 1", "'+ 1"} <= set(tokens)
    assert not any(token.startswith(tuple("=+-@\t\r")) for token in tokens)
    assert math.isclose(float(rows[tokens.index("cash")]["ratio"]), small_model.words("cash")[0].ratio)


def test_word_report_shows_rule_of_succession(small_model):
    small_model.learn("Zeppelin lunch, zeppelin", "spam")
    text = run_command(
        "words", "ZEPPELIN", "unheard", "--details", "--model", small_model.path
    ).stdout.decode()
    assert re.search(r"spam +1 of 101 +\(1 \+ 1\)/\(101 \+ 2\) = +1.94% +0.24% to 5.34%", text)
    assert "does not know it" in text


def run_explain(*arguments, model, stdin=HTML_MESSAGE):
    return run_command("explain", "--model", model.path, *arguments, stdin=stdin).stdout.decode()


def test_printed_reasons_match_json_and_final_odds(small_model):
    text = run_explain(model=small_model)
    [record] = run_json_command("explain", "--model", small_model.path, stdin=HTML_MESSAGE)
    factors = [parse_number(factor) for factor in re.findall(r"× ([\d.,e+-]+)", text)]
    assert factors == pytest.approx([math.exp(row["log_factor"]) for row in record["reasons"]], rel=1e-3)
    prior, final = (
        parse_number(re.search(rf"^{end} odds[ =]+(\S+)", text, re.M)[1]) for end in ("prior", "final")
    )
    assert prior * math.prod(factors) == pytest.approx(final, rel=0.01)
    unwrapped = " ".join(text.replace("*", "").split())
    assert all(row["text"] in unwrapped for row in record["reasons"])
    assert re.search(r"This is spam, above all for the passage “.*Against that: the passage “", unwrapped)
    assert re.search(r"\*[^*]*(cash|prize|winner)[^*]*\*", text)
    assert text.count("†") == 1 + sum(row["decisive"] for row in record["reasons"]) > 1


def test_probability_and_thresholds_are_all_percentages(small_model):
    text = " ".join(run_explain(model=small_model, stdin=b"cash").split())
    assert re.search(r"[\d.]+% spam \(ham up to 20%, spam from 99.34%\)", text)  # odds of 1/4 and 150


def test_word_rows_list_stems_and_pairs(small_model):
    small_model.learn("unbeatable bargain", "spam")
    text = run_explain(
        "--words", model=small_model, stdin=HTML_MESSAGE + b"\n\nAn unbeatable bargain awaits you there."
    )
    [line] = re.findall(r"× \S+ +unbeatable \(with .*", text)
    assert "unbe*" in line and "unbeatable bargain" in line


def test_counterfactual_is_shown_beside_real_verdict(small_model):
    text = run_explain(
        "--without",
        "text",
        "--without",
        "zebra",
        model=small_model,
        stdin=b"Subject: cash\n\nprize bonus winner",
    )
    assert re.search(r"as it is .* spam\nwithout text and zebra .* unsure\nThis message has no “zebra”", text)


def test_precedent_id_relabels_mislabeled_sample(small_model):
    mislabeled = (
        b"From: Ann <ann@club.example>\nSubject: Rowing regatta\n\nThe rowing regatta starts at the boathouse"
    )
    small_model.learn(mislabeled, "spam")
    new_message = (
        b"From: ann@club.example\nSubject: Regatta\n\nSee you at the boathouse for the rowing regatta"
    )
    top_precedent = re.search(
        r"subject\n(\w{8}) +spam +× \S+ +ann@club.example +Rowing",
        run_explain("--precedents", model=small_model, stdin=new_message),
    )
    assert "was learned as spam" in " ".join(run_explain(model=small_model, stdin=mislabeled).split())
    run_command("train", "--ham-id", top_precedent[1], "--model", small_model.path)
    assert small_model.classify(new_message).log_odds < 0


def assert_fits_screen(explanation):
    lines = ANSI_STYLE.sub("", format_explanation(explanation)).splitlines()
    assert max(map(measure_width, lines)) <= 80
    assert len(lines) <= 32
    assert "".join(lines).isprintable()
    assert max(map(measure_width, format_explanation(explanation, show_words=True).splitlines())) <= 80


@given(MESSAGE_TEXTS)
@example(LONG_WORD_MESSAGE)
@example("❤️" * 200)  # two cells each, though their code points measure one and zero
def test_arbitrary_text_fits_screen(text):
    classifier = SpamClassifier().fit([text, "lunch at noon, with thanks"], ["spam", "ham"])
    assert_fits_screen(classifier.explain(text))


def test_real_mail_fits_screen(corpora, tmp_path):
    spam_filter = Filter(tmp_path / "model")
    spam_filter.learn_all(build_mails(read_stream(corpora / "modern")[:200]))
    for _, raw in read_stream(corpora / "modern")[200:240]:
        assert_fits_screen(spam_filter.explain(raw))


def test_classify_only_filters_lines_and_counts_all_decisions(small_model, tmp_path):
    mbox_path = write_mbox(tmp_path / "box", [b"\ncash prize winner pills\n" * 2, HTML_MESSAGE, b"\nzebra\n"])
    decisions = [
        record["verdict"] for record in run_json_command("classify", mbox_path, "--model", small_model.path)
    ]
    result = run_command("classify", mbox_path, "--only", "unsure", "--model", small_model.path)
    assert [line.split()[0] for line in result.stdout.decode().splitlines()] == ["unsure"] * decisions.count(
        "unsure"
    )
    assert {"spam", "unsure"} == set(decisions)
    assert (
        result.stderr.decode()
        == f"3 messages: 0 ham, {decisions.count('unsure')} unsure, {decisions.count('spam')} spam.\n"
    )


def test_word_report_flags_ratio_that_contradicts_rates(small_model):
    small_model.learn_all(
        [(raw + b" funny", "ham") for label, raw in generate_messages(40, seed=2) if label == "ham"]
    )
    small_model.learn(b"From: joker@example.org\nSubject: A joke\n\nlunch notes, funny agenda", "spam")
    small_model.learn(b"lunch meeting, so funny", "spam")
    [funny] = small_model.words("funny")
    assert funny.ratio > 1 and funny.ham_messages == 10 * funny.spam_messages
    text = " ".join(
        run_command("words", "funny", "--details", "--model", small_model.path).stdout.decode().split()
    )
    assert "which favors spam" in text and "That share is larger in ham, but the ratio uses weights" in text
    assert "spam joker@example.org A joke" in text
    assert "funny" not in [word.token for word in small_model.top_words(500)]
