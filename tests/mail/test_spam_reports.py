"""Mail that SpamAssassin has replaced by its report, as it does by default."""

from spamfilter import Filter
from spamfilter.evaluation.crosscheck import run_crosscheck
from spamfilter.mail.raw import Mail
from spamfilter.model.metadata import Settings
from tests.support import generate_messages

REPORT = b"""From: seller@example.org
Subject: an offer
X-Spam-Flag: YES
MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="----------=_6B3B"

------------=_6B3B
Content-Type: text/plain; charset=UTF-8
Content-Disposition: inline

%s

------------=_6B3B
Content-Type: %s; x-spam-type=original
Content-Description: original message before SpamAssassin
Content-Disposition: attachment

%s
------------=_6B3B--
"""


def test_training_unwraps_the_report(tmp_path):
    _, spam = generate_messages(2)[1]
    spamfilter = Filter(tmp_path / "model")
    spamfilter.learn(spam, "spam")
    [original] = spamfilter.get_samples()
    for media_type in (b"message/rfc822", b"text/plain"):  # report_safe 1 and 2
        report = REPORT % (b"Spam detection software has identified this as possible spam.", media_type, spam)
        spamfilter.learn_all([(report, "spam")])
        assert [sample.normalized_text for sample in spamfilter.get_samples()] == [
            original.normalized_text
        ] * 2
        assert spamfilter.forget(report)


def test_forged_report_is_classified_by_displayed_text(small_model):
    _, ham = generate_messages(1)[0]
    forged = REPORT % (b"winner cash prize cheap pills offer click urgent lottery", b"message/rfc822", ham)
    assert small_model.classify(forged).verdict == "spam"


def test_crosscheck_agrees_on_reports():
    mails = [
        Mail(REPORT % (b"Possible spam.", b"message/rfc822", raw) if label == "spam" else raw, label=label)
        for label, raw in generate_messages(40)
    ]
    assert run_crosscheck(mails, Settings()).max_difference < 1e-9


def test_correction_applies_to_displayed_text_of_forged_report(small_model):
    _, ham = generate_messages(1)[0]
    forged = REPORT % (b"xylophonic zebra quartz", b"message/rfc822", ham)
    small_model.learn(forged, "spam")
    assert small_model.classify(forged).log_odds > 0 > small_model.classify(ham).log_odds
    assert small_model.words("xylophonic")[0].spam_messages == 1
