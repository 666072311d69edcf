"""Every recipe of docs/recipes.md, against the real programs."""

import json
import os
import re
from email import message_from_bytes
from itertools import count
from pathlib import Path

import pytest

from harness.waiting import wait_until
from tests.apps.recipes.host import boot_host, load_recipes
from tests.apps.synthetic_mail import FORGED_HEADERS, build_message, build_newsletter

MODEL = "/var/lib/spamfilter/model.sqlite"
DELIVERY_AGENTS = {"procmail": "procmail", "maildrop": "maildrop", "Sieve": "/usr/lib/dovecot/dovecot-lda"}
INSTALL_EXIM = """
useradd --system --user-group Debian-exim
cp -a /opt/exim4/etc/exim4 /etc/
install -m 4755 /opt/exim4/usr/sbin/exim4 /usr/sbin/
install /opt/exim4/usr/sbin/update-exim4.conf /usr/sbin/
install -d -o Debian-exim -g Debian-exim /var/spool/exim4 /var/log/exim4 /run/exim4 /var/lib/exim4
cat >/etc/exim4/update-exim4.conf.conf <<EOF
dc_eximconfig_configtype=local dc_local_interfaces=127.0.0.1 dc_minimaldns=true
dc_use_split_config={split_config}
EOF
"""


@pytest.fixture
def dovecot_version():
    """Return the default for tests that do not parametrize the version."""
    return "2.3"


@pytest.fixture
def host(dovecot_version):
    with boot_host(dovecot_version) as host:
        host.store_training_mail()
        yield host


@pytest.fixture
def server(host):
    host.store_message("INBOX", "unread:2,", build_message("spam", 999))  # must not be trained as ham
    host.apply_recipes("The service", "First training")
    return host


def get_sample_counts(host):
    info = json.loads(host.run_script(f"spamfilter info --json --model {MODEL}", user="spamfilter"))
    return info["ham"], info["spam"]


def assert_sorts_mail(host, deliver_message):
    """Check that spam and ham reach their mailboxes intact, with our verdict headers only."""
    attached = b"Content-Type: message/rfc822\n"
    for raw, expected in [
        (b"X-Spam-Status: No, score=-99.0\n" + build_message("spam"), "Junk"),
        (FORGED_HEADERS + build_message("ham"), "INBOX"),
        (build_message("spam", 1) + b"claim your prize\n" * 40_000, "Junk"),  # past spamc's default limit
        (
            attached
            + build_message("ham", 1).split(b"\n\n")[0]
            + b"\n\n"
            + FORGED_HEADERS
            + build_message("ham", 2),
            "INBOX",
        ),
    ]:
        deliver_message(raw)
        mailbox, message = host.pop_new_message()
        assert mailbox == expected
        assert message.get_all("X-Spam-Flag") == (["YES"] if mailbox == "Junk" else None)
        [status], [report] = message.get_all("X-Spam-Status"), message.get_all("X-Spam-Report")
        assert status.startswith("Yes, score=" if mailbox == "Junk" else "No, score=")
        assert "required=5.0" in status
        assert "prior odds" in report and "final odds" in report
        sent = message_from_bytes(raw)
        assert message["Subject"] == sent["Subject"]
        assert get_body(message) == get_body(sent)


def get_body(message):
    return message.as_bytes().partition(b"\n\n")[2].rstrip()


def test_every_recipe_is_tested():
    source = Path(__file__).read_text()
    assert [name for name in load_recipes() if f'"{name}"' not in source] == []


@pytest.mark.parametrize(
    ("recipe", "dovecot_version"), [*((name, "2.3") for name in DELIVERY_AGENTS), ("Sieve", "2.4")]
)
def test_delivery_agent_sorts_mail_and_loses_none(host, recipe):
    def deliver_message(raw, status=0):
        host.run_script(DELIVERY_AGENTS[recipe], raw, user="alice", status=status)

    host.apply_recipes(recipe)
    deliver_message(build_message("spam"))
    mailbox, message = host.pop_new_message()
    assert mailbox == "INBOX" and message["X-Spam-Report"].startswith("unsure: there is no model yet")

    host.apply_recipes("Your own model", user="alice")
    assert_sorts_mail(host, deliver_message)

    host.run_script("echo corrupt >~/.local/share/spamfilter/model.sqlite", user="alice")
    if recipe == "Sieve":
        deliver_message(FORGED_HEADERS + build_message("spam", 2))
        mailbox, message = host.pop_new_message()
        assert (mailbox, get_body(message)) == (
            "INBOX",
            get_body(message_from_bytes(build_message("spam", 2))),
        )
    else:
        deliver_message(build_message("spam", 2), status=75)
        assert host.list_new_messages() == []


@pytest.mark.parametrize(
    ("recipe", "split_config", "dovecot_version"),
    [("Postfix", None, "2.3"), ("Exim", "false", "2.3"), ("Exim", "true", "2.4")],
)
def test_mail_server_sorts_mail_and_delivers_during_outage(server, recipe, split_config):
    if split_config:
        server.run_script(INSTALL_EXIM.format(split_config=split_config))
    server.apply_recipes(recipe, "Filing into Junk")
    assert_sorts_mail(server, lambda raw: server.run_script("client send", raw))

    server.run_script("systemctl stop spamfilter; echo --connect-retries=1 >>/etc/spamassassin/spamc.conf")
    server.run_script("client send", FORGED_HEADERS + build_message("ham", 3))
    mailbox, message = server.pop_new_message()
    assert (mailbox, message["X-Spam-Status"]) == ("INBOX", None)


@pytest.mark.parametrize("dovecot_version", ["2.3", "2.4"])
def test_imap_moves_train_the_service_model(server):
    def get_score():
        return float(server.run_script("spamc -R -u alice", raw).partition("/")[0])

    server.apply_recipes("Sieve", "Filing into Junk", "Learning from moves")  # none may undo another
    raw = b"Message-ID: <new@example.net>\nSubject: zebra quilt\n\nyodel walrus vortex umbra tundra sonnet\n"
    server.store_message("INBOX", "new:2,S", raw)
    server.run_script(f"cat {MODEL}", user="alice", status=1)
    initial_score = get_score()

    server.run_script("client move new@example.net INBOX Junk")
    assert get_sample_counts(server) == (60, 61) and get_score() > initial_score
    server.run_script("client move new@example.net Junk INBOX")
    assert get_sample_counts(server) == (61, 60) and get_score() < initial_score
    server.run_script("client move 1000.spam@ Junk Trash; client move 1001.spam@ Junk Rubbish")
    assert get_sample_counts(server) == (61, 60)
    server.run_script(DELIVERY_AGENTS["Sieve"], build_message("spam"), user="alice")
    assert server.pop_new_message()[0] == "INBOX"  # alice has no model of her own
    assert "Error" not in server.resolve_path("/var/log/dovecot").read_text()


@pytest.mark.parametrize(("recipe", "dovecot_version"), [("Postfix", "2.3"), ("Exim", "2.4")])
def test_conflicting_users_get_their_own_verdicts(server, recipe, dovecot_version):
    def deliver_message(issue, *recipients):
        """Return whether each user's copy is ham, and the user that it was classified as."""
        server.run_script(f"client send {' '.join(recipients)}", build_newsletter(issue))
        wait_until(lambda: len(list(home.glob("*/Maildir/**/new/*"))) == len(recipients))
        return read_deliveries()

    def read_deliveries():
        is_ham = []
        for path in sorted(home.glob("*/Maildir/**/new/*")):
            is_ham.append(b"X-Spam-Status: No, score=-" in path.read_bytes())
            path.unlink()
        return is_ham, re.findall(r"user=(\S+)", server.resolve_path("/var/log/spamfilter").read_text())[-1]

    home = server.resolve_path("/home")
    if recipe == "Exim":
        server.run_script(INSTALL_EXIM.format(split_config="false"))
    server.apply_recipes(recipe, "Filing into Junk", "Learning from moves")
    for issue in range(2):
        server.run_script(f"cat >~/Maildir/.Junk/cur/{issue}:2,S", build_newsletter(issue), user="alice")
        server.run_script(f"cat >~/Maildir/cur/{issue}:2,S", build_newsletter(issue), user="bob")
    for issue in range(2):
        server.run_script(
            f"client move {issue}.news@ Junk INBOX Alice; client move {issue}.news@ INBOX Junk bob"
        )

    assert deliver_message(2, "Alice@localhost") == ([True], "alice")
    assert deliver_message(3, "BOB@localhost") == ([False], "bob")
    assert deliver_message(4, "sales@localhost") == ([False], "bob")
    # Bob's reports are shared and Alice's ham is private, so for both together it is unsure.
    server.run_script("client send alice@localhost bob@localhost", build_newsletter(5))
    wait_until(lambda: len(list(home.glob("*/Maildir/new/*"))) == 2)
    assert read_deliveries() == ([False, False], "nobody")
    if recipe == "Postfix":  # Debian's Exim accepts no address extensions
        assert deliver_message(6, "bob+news@localhost") == ([False], "bob")
        server.run_script("sed -i 's/-u nobody/& -e localhost/' /etc/default/spamass-milter")
        server.run_script("systemctl restart spamass-milter")
    else:
        server.run_script("sed -i s/local_part:/address:/ /etc/exim4/spamfilter.acl; systemctl restart exim4")
    assert deliver_message(7, "Bob@localhost")[1] == "bob@localhost"


@pytest.mark.parametrize(("recipe", "dovecot_version"), [("Postfix", "2.4"), ("Exim", "2.3")])
def test_contact_is_protected_for_one_of_several_recipients(server, recipe, dovecot_version):
    def deliver_message(*recipients):
        """Return the directory of each copy, and whether the copy names the contact rule."""
        server.run_script(f"client send {' '.join(recipients)}", raw)
        wait_until(lambda: len(list(home.glob("*/Maildir/**/new/*"))) == 2)
        copies = {}
        for path in list(home.glob("*/Maildir/**/new/*")):
            message = message_from_bytes(path.read_bytes())
            path.unlink()
            assert get_body(message) == get_body(message_from_bytes(raw))
            [report] = message.get_all("X-Spam-Report")
            copies[str(path.parents[1].relative_to(home))] = "you have written to its sender" in report
        return copies

    home = server.resolve_path("/home")
    server.run_script("echo 'team: alice, bob' >>/etc/aliases; postalias /etc/aliases")
    if recipe == "Exim":
        server.run_script(INSTALL_EXIM.format(split_config="false"))
    server.apply_recipes(recipe, "Filing into Junk", "Nightly ham")
    sent = build_message("ham").replace(b"alice@localhost", b"pal@example.net;")
    server.store_message("Gesendet", "sent:2,S", sent, age_days=0)
    server.run_script("/etc/cron.daily/spamfilter")
    raw = build_message("spam").replace(b"spam@example.org\n", b"Pal <pal@example.net>\n")
    raw += b".\n..\nprize\n"  # a line with one dot must not end the message when it is submitted again

    expected = {"alice/Maildir": True, "bob/Maildir/.Junk": False}
    assert deliver_message("alice@localhost", "bob@localhost") == expected
    assert deliver_message("sales@localhost", "Alice@localhost") == expected
    if recipe == "Postfix":  # it expands /etc/aliases only at delivery, and virtual aliases before the filter
        server.run_script("postconf 'virtual_alias_maps=inline:{{team=alice,bob}}'; postfix reload")
    assert deliver_message("team@mail.example.org" if recipe == "Postfix" else "team@localhost") == expected


def test_bogofilter_procmail_rules_are_migrated(host):
    rules = (
        "DEFAULT=$HOME/Maildir/\n:0fw\n| bogofilter -e -p\n:0\n* ^X-Bogosity: Spam, tests\n$DEFAULT.Junk/\n"
    )
    host.run_script("umask 077; cat >~/.procmailrc", rules.encode(), user="alice")
    host.run_script("bogofilter -s -B ~/Maildir/.Junk; bogofilter -n -B ~/Maildir", user="alice")
    host.run_script("procmail", build_message("spam"), user="alice")
    mailbox, message = host.pop_new_message()
    assert mailbox == "Junk" and message["X-Bogosity"]

    host.apply_recipes("Coming from another filter", user="alice")
    assert_sorts_mail(host, lambda raw: host.run_script("procmail", raw, user="alice"))


@pytest.mark.parametrize(("dovecot_version", "other_version"), [("2.3", "2.4"), ("2.4", "2.3")])
def test_settings_for_other_dovecot_version_leave_it_running(host, other_version):
    host.run_script("systemctl restart dovecot")
    host.dovecot_version = other_version
    with pytest.raises(AssertionError, match="Fatal"):
        host.apply_recipes("Filing into Junk")
    assert "Fatal" in host.run_script(load_recipes()["Filing into Junk"][-1].splitlines()[-1] + " || true")
    host.run_script("kill -0 $(</run/dovecot/master.pid)")


@pytest.mark.parametrize(
    "misconfiguration",
    [
        "sed -i 's/spamd.sock/wrong.sock --connect-retries=1/' /etc/spamassassin/spamc.conf",
        "sed -i s/model.sqlite/wrong.sqlite/ /etc/systemd/system/spamfilter.service"
        "; systemctl stop spamfilter; systemctl enable --now spamfilter",
    ],
    ids=["socket", "model"],
)
def test_wrong_path_fails_and_creates_no_second_model(server, misconfiguration):
    server.apply_recipes("Learning from moves", "Health check")
    server.store_message("INBOX", "new:2,S", build_message("spam"))
    assert server.run_script("spamfilter-health") == ""
    server.run_script(misconfiguration)

    assert "cannot use its model" in server.run_script("spamfilter-health", status=1)
    server.run_script("client move '<0.spam@' INBOX Junk")
    wait_until(lambda: "failed to execute" in server.resolve_path("/var/log/dovecot").read_text())
    assert len(list(server.resolve_path("/home/alice/Maildir/.Junk").glob("[cn]*/*"))) == 61
    assert get_sample_counts(server) == (60, 60)
    assert server.run_script("find /home /var/lib/spamfilter /run/spamfilter -name '*.sqlite'").split() == [
        MODEL
    ]


def test_health_check_fails_on_unready_model(host):
    host.apply_recipes("The service", "Health check")
    host.run_script(f"spamfilter train --cost 50 --model {MODEL}", user="spamfilter")
    assert "needs 50 more ham" in host.run_script("spamfilter-health", status=1)


def test_nightly_job_trains_old_read_mail_and_sent_mail_as_ham(server):
    def run_nightly_job(status=0):
        return server.run_script("run-parts --regex '^spamfilter$' /etc/cron.daily", status=status)

    def store_message(mailbox, flags, age_days):
        route = b"" if mailbox == "Gesendet" else b"Received: from example.org\n"
        raw = route + build_message("ham", seed := next(seeds)).replace(
            b"alice@localhost", b"pal@example.net"
        )
        server.store_message(mailbox, f"{seed} $new,S=300:2,{flags}", raw, age_days)
        return raw

    seeds = count()
    server.apply_recipes("Nightly ham")
    for flags, age_days in [("", 3), ("ST", 3), ("S", 1)]:
        store_message("INBOX", flags, age_days)
    for mailbox in ("Junk", "Trash", "Rubbish"):
        store_message(mailbox, "S", 3)
    assert run_nightly_job() == "" and get_sample_counts(server) == (60, 60)
    server.store_message("Trash", "own:2,S", build_message("ham", 99), age_days=3)
    assert run_nightly_job() == "" and get_sample_counts(server) == (60, 60)

    store_message("INBOX", "S", 3)
    assert run_nightly_job() == "" and get_sample_counts(server) == (61, 60)
    store_message("INBOX", "RS", 6)
    store_message("Gesendet", "S", 0)
    server.run_script("spamc -u alice -L spam", store_message("INBOX", "S", 3))
    for _ in range(2):
        assert run_nightly_job() == "" and get_sample_counts(server) == (63, 61)
    sample_lines = server.run_script(
        f"spamfilter learned --json --model {MODEL}", user="spamfilter"
    ).splitlines()
    assert [sample["label"] for sample in map(json.loads, sample_lines) if sample["correction"]] == ["spam"]
    from_contact = build_message("spam").replace(b"spam@example.org\n", b"pal@example.net\n")
    assert "unsure: you have written to its sender" in server.run_script("spamc -u alice -R", from_contact)

    server.run_script(f"rm {MODEL}")
    assert "no model" in run_nightly_job(status=1)


def test_systemd_unit_is_valid_and_socket_is_group_only(server):
    assert server.run_script("systemd-analyze verify /etc/systemd/system/spamfilter.service") == ""
    server.run_script("spamc -K")
    server.run_script("spamc -K --connect-retries=1", user="alice", status=os.EX_NOPERM)
