"""The page in Chromium, on an account in a real Dovecot."""

import pytest
lazy from playwright.sync_api import expect

from harness.dovecot import HOST, PASSWORD, is_dovecot_available, run_dovecot
from harness.review import CHROMIUM, run_chromium, run_review
from spamfilter import Filter
from spamfilter.apps.imap.account import Account, AccountSettings
from spamfilter.apps.imap.output import Console
from spamfilter.apps.imap.session import Session
from tests.apps.imap.messages import build_message, build_training_messages
from tests.apps.imap.proxy import run_proxy
from tests.report.messages import INJECTION_MESSAGE
from tests.support import run_command, skip_unless_ci

TIMEOUT_MILLISECONDS = 30_000
CREATE_DATA_TRANSFER = """(text) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([text], "a.eml"));
    return transfer;
}"""
SUBJECTS = ("first", "second", "third")


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        skip_unless_ci("chromium")
    with run_chromium() as browser:
        expect.set_options(timeout=TIMEOUT_MILLISECONDS)
        yield browser


@pytest.fixture(scope="module")
def dovecot():
    if not is_dovecot_available():
        skip_unless_ci("dovecot-imapd, openssl and root")
    with run_dovecot() as server:
        yield server


@pytest.fixture
def page(browser):
    """Provide a page. Fail on a script error, a violation of the policy, or a request to another host."""
    page, problems = browser.new_page(), []
    page.set_default_timeout(TIMEOUT_MILLISECONDS)
    page.on("pageerror", problems.append)
    page.on("console", lambda message: "Security Policy" in message.text and problems.append(message))
    page.on("request", lambda request: request.url.startswith(f"http://{HOST}:") or problems.append(request))
    yield page
    page.close()
    assert not problems


@pytest.fixture
def user(dovecot, monkeypatch):
    """Provide a user with three unrelated unsure messages and one junked, whose filter uses `user.proxy`."""
    monkeypatch.setenv("SPAMFILTER_IMAP_PASSWORD", PASSWORD)
    user = dovecot.create_user()
    with run_proxy(dovecot) as user.proxy, Filter() as user.spam_filter:
        settings = AccountSettings(
            HOST, user.name, user.proxy.port, cafile=str(dovecot.cafile), sequence_number=1
        )
        user.spam_filter.learn_all(
            (raw, label) for label in ("ham", "spam") for raw in build_training_messages(label)
        )
        user.session = Session(Account(settings), Console(print, print))
        user.session.run_once()
        unsure = [f"Subject: {subject}\r\n\r\n{subject}a {subject}b\r\n".encode() for subject in SUBJECTS]
        user.append_messages("INBOX", build_message("spam", "junked"), *reversed(unsure))
        user.session.run_once()
        yield user


def get_corrections(user):
    return {sample.subject: sample.label for sample in user.spam_filter.learned() if sample.correction}


def open_message(page, subject):
    page.click(f".item:has-text('{subject}')")
    expect(page.locator("#message h1")).to_have_text(subject)


def test_keys_answer_move_and_undo(page, user):
    mail_before, samples_before = user.take_snapshot(), user.spam_filter.learned()
    with run_review() as (_, url):
        page.goto(url)
        expect(page.locator(".item")).to_have_count(3)
        open_message(page, "first")
        page.keyboard.press("s")
        expect(page.locator("#message h1")).not_to_have_text("first")
        expect(page.locator("#notice")).to_contain_text("moved to Junk")
        assert user.find_mailboxes("first") == ["Junk"]

        page.keyboard.press("/")
        page.keyboard.type("junked")
        page.keyboard.press("Enter")
        expect(page.locator("#message h1")).to_have_text("junked")
        expect(page.locator("#query")).not_to_be_focused()
        page.keyboard.press("h")
        expect(page.locator("#message")).to_contain_text("Today’s model disagrees")
        assert user.find_mailboxes("junked") == ["INBOX"]
        user.session.run_once()  # as `imap --watch` would
        assert get_corrections(user) == {"first": "spam", "junked": "ham"}

        page.keyboard.press("u")
        page.keyboard.press("u")
        expect(page.locator("#notice")).to_have_text("Undone: “first”")
        expect(page.locator("#undo")).to_be_disabled()
        user.session.run_once()
        assert user.take_snapshot() == mail_before
        assert user.spam_filter.learned() == samples_before

        page.click("nav >> text=Statistics")
        expect(page.locator(".tiles b")).to_have_text(["0", "3", "1", "0", "0"])


def test_double_press_answers_one_message(page, user):
    page.clock.set_fixed_time(1000)
    with run_review() as (_, url):
        page.goto(url)
        open_message(page, "first")
        page.keyboard.press("s")
        expect(page.locator("#message h1")).to_have_text("third")
        page.keyboard.press("s")
        open_message(page, "second")
        page.clock.set_fixed_time(1001)
        page.keyboard.press("s")
        expect(page.locator("#notice")).to_contain_text("second")
        assert get_corrections(user) == {"first": "spam", "second": "spam"}


def test_sources_with_a_login_train_the_model_of_the_account(page, user, tmp_path):
    (tmp_path / "a.eml").write_bytes(build_message("unsure", "riddle"))
    with run_review("--user", user.name, tmp_path / "a.eml") as (_, url):
        page.goto(url)
        open_message(page, "riddle")
        page.keyboard.press("h")
        expect(page.locator("#notice")).to_contain_text("Trained as ham")
        assert get_corrections(user) == {"riddle": "ham"}


def test_failed_answers_are_reported_and_applied_once(page, user):
    with run_review() as (_, url):
        page.goto(url)
        open_message(page, "first")
        user.proxy.should_disconnect = lambda _: True
        page.keyboard.press("s")
        expect(page.locator("#error")).to_contain_text("The answer “spam” for “first” was not completed")
        assert not get_corrections(user)

        def drop_response(route):
            route.fetch()
            route.abort()

        user.proxy.should_disconnect = lambda _: False
        page.route("**/api/answer*", drop_response, times=1)
        page.click("#retry")
        expect(page.locator("#error")).to_contain_text("cannot reach spamfilter")
        page.click("#retry")
        expect(page.locator("#notice")).to_contain_text("moved to Junk")
        assert user.find_mailboxes("first") == ["Junk"]
        page.keyboard.press("u")
        expect(page.locator("#notice")).to_contain_text("Undone")
        expect(page.locator("#undo")).to_be_disabled()

        open_message(page, "second")
        user.delete_messages("second", "INBOX")
        page.keyboard.press("h")
        expect(page.locator("#error")).to_contain_text("no longer")
        page.click("#dismiss")
        expect(page.locator(".item:has-text('second')")).to_have_count(0)
        assert not get_corrections(user)


def test_wrong_password_stops_the_command_but_an_outage_does_not(page, user, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("SPAMFILTER_IMAP_PASSWORD", "wrong")
        assert not run_command("review", "--no-browser", status=1, timeout=120).stdout
    user.proxy.should_disconnect = lambda _: True
    with run_review("--user", user.name) as (_, url):
        page.goto(url)
        expect(page.locator("#message .error")).to_be_visible()
        expect(page.locator("#message")).to_contain_text("The reasons as they were given")
        expect(page.locator(".item")).to_have_count(3)


def test_explain_screen_follows_each_edit(page):
    with run_review("--model", "demo") as (_, url):
        page.goto(url + "explain")
        page.keyboard.type("free money patch")
        expect(page.locator("button.term")).to_have_count(3)
        odds = page.inner_text(".result b")

        page.click(".message [data-token=money]")
        expect(page.locator("dialog")).to_contain_text("÷")
        page.click("#switch-off")
        expect(page.locator("button.term")).to_have_count(2)
        page.press("button.term:has-text('patch')", "Enter")
        expect(page.locator("button.term")).to_have_count(1)
        for remaining_count in (2, 3):
            page.locator(".switched-off button").first.click()
            expect(page.locator("button.term")).to_have_count(remaining_count)
        expect(page.locator(".result b")).to_have_text(odds)
        page.press("#alpha", "End")
        expect(page.locator(".result b")).not_to_have_text(odds)

        page.set_input_files("#file", {"name": "a.pdf", "mimeType": "application/pdf", "buffer": b"%PDF-1.7"})
        expect(page.locator("#error")).to_contain_text("a PDF document, not mail")
        transfer = page.evaluate_handle(
            CREATE_DATA_TRANSFER,
            INJECTION_MESSAGE.decode(),
        )
        page.dispatch_event("#text", "drop", {"dataTransfer": transfer})
        expect(page.locator(".mail")).to_contain_text("<script>alert(1)</script>")


def test_every_screen_fits_a_phone_in_dark_mode(page, user):
    page.set_viewport_size({"width": 340, "height": 700})
    page.emulate_media(color_scheme="dark")
    screens = {
        "": ".mail",
        "explain#example": ".mail",
        "words": ".word",
        "statistics": ".plot",
        "allowlist": "form",
    }
    with run_review() as (_, url):
        for path, selector in screens.items():
            page.goto(url + path)
            page.wait_for_selector(selector)
            assert page.evaluate("document.documentElement.scrollWidth") == 340, path
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") != "rgb(255, 255, 255)"
        page.keyboard.type("@example.org\n")
        page.click("text=Remove")
        expect(page.locator("#entries")).to_contain_text("The allowlist is empty")
