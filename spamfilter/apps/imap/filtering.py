"""Classify the inbox's new mail, and move or tag it according to the verdicts."""

from spamfilter.apps.imap import output
from spamfilter.apps.imap.errors import CommandError
from spamfilter.apps.imap.events import MailEvent
from spamfilter.apps.imap.feedback import is_still_unsure
from spamfilter.apps.imap.mailboxes import INBOX
from spamfilter.apps.imap.run import Run
from spamfilter.apps.imap.state import Move, group_by_mailbox
from spamfilter.apps.imap.unseen_rescues import POSSIBLE_RESCUE_CAUSE


def filter_new_mail(run: Run) -> None:
    client, messages, inbox = run.client, run.state.messages, run.state.mailboxes[INBOX]
    new_keys = [key for key, message in messages.items() if message.is_new]
    if not new_keys:
        return
    if not (readiness := run.spam_filter.get_readiness()).is_ready:
        run.console.print_once(output.format_not_ready(len(new_keys), readiness.reason))
        return
    mails = run.console.progress(run.fetch_mails(new_keys), "Classifying", len(new_keys))
    events = [
        MailEvent.from_explanation(key, run.spam_filter.explain(mail, live=True)) for key, mail in mails
    ]

    movable_uids = client.search_movable(inbox)  # after classifying, so that the flags are current
    moves, uids_to_tag = [], []
    for event in events:
        target = run.layout.junk if event.decision == "spam" else run.layout.unsure
        uids = [uid for mailbox, uid, _ in run.locations[event.key] if mailbox is inbox]
        if event.decision != "ham":
            if not movable_uids.issuperset(uids):
                event.cause = "you have read or marked it"
            elif messages[event.key].may_be_rescued:
                event.decision, event.cause = "unsure", POSSIBLE_RESCUE_CAUSE
                uids_to_tag += uids
            elif target:
                event.action, event.target_mailbox = "moved", target
                moves.append(Move(event.key, INBOX, inbox.uid_validity, uids, target, event))
            else:
                uids_to_tag += uids
        messages[event.key].decision = event.decision
        messages[event.key].set_sender(event.sender)
        messages[event.key].is_new = event.action == "moved" and not client.is_dry_run  # until it completes
    if not client.store_unsure_keyword(inbox, uids_to_tag):
        run.console.print_once(output.NO_KEYWORDS_NOTICE)
    run.record_events([event for event in events if event.action == "judged"])
    run.execute_moves(moves)
    if events:
        run.console.print_text(output.format_filtering_summary(events, client.is_dry_run))
    if moves and not (client.is_dry_run or client.has_capability("MOVE") or client.has_capability("UIDPLUS")):
        run.console.print_once(output.NO_EXPUNGE_NOTICE)


def clear_unsure_keywords(run: Run) -> None:
    """Remove the keyword `unsure` from the messages that are no longer unsure."""
    tagged_locations = []
    for key, locations in run.locations.items():
        message = run.state.messages[key]
        if message.decision == "unsure" and not is_still_unsure(message, locations):
            tagged_locations += [location for location in locations if "unsure" in location.entry.flags]
    for mailbox, uids in group_by_mailbox(tagged_locations):
        try:
            run.client.store_unsure_keyword(mailbox, uids, is_set=False)
        except CommandError as error:
            run.client.report_skip(mailbox.name, error)
    for location in tagged_locations:
        location.entry.flags.remove("unsure")
