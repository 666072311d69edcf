"""Move messages so that a run can be interrupted at any point.

A move is written to the journal before it starts, and is reconciled after the next sync, in this run or a
later one. Without MOVE it starts as a COPY, and the original is deleted only after a sync has found the copy.
"""

from spamfilter.apps.imap.client import ImapClient
from spamfilter.apps.imap.mailboxes import INBOX
from spamfilter.apps.imap.state import AccountState, Mailbox, Move, locate_messages


def start_moves(client: ImapClient, state: AccountState) -> None:
    uids_by_route: dict[tuple[str, str], list[int]] = {}
    for move in state.journal:
        uids_by_route.setdefault((move.source_mailbox, move.target_mailbox), []).extend(move.uids)
    for (source_name, target_name), uids in uids_by_route.items():
        client.move_messages(state.mailboxes[source_name], uids, target_name)


def reconcile_journal(client: ImapClient, state: AccountState) -> list[Move]:
    """Finish or discard each move in `state.journal`, directly after a sync. Return the completed moves."""
    locations = locate_messages(state.mailboxes) if state.journal else {}
    completed_moves = []
    for move in state.journal:
        source = state.mailboxes.get(move.source_mailbox, Mailbox(move.source_mailbox))
        target = state.mailboxes.get(move.target_mailbox, Mailbox(move.target_mailbox))
        source_uids = [uid for mailbox, uid, _ in locations.get(move.key, []) if mailbox is source]
        target_uids = [uid for mailbox, uid, _ in locations.get(move.key, []) if mailbox is target]
        original_uids = move.uids if source.uid_validity == move.uid_validity else source_uids
        unmoved_uids = set(original_uids) & set(source_uids)
        message = state.messages[move.key]
        if unmoved_uids and not target_uids and unmoved_uids == set(source_uids):
            continue  # the move never started, so the message can be classified again
        message.is_new = False
        is_duplicated = unmoved_uids and target_uids
        is_revocable = source.name == INBOX and not move.is_requested
        if is_duplicated and is_revocable and not unmoved_uids <= client.search_movable(source):
            _delete_entries(client, target, target_uids)  # the user has since read or flagged the original
            continue
        if target_uids and (unmoved_uids or not client.has_capability("MOVE")):
            _delete_entries(client, source, original_uids)
        if target.role == "junk" and not move.is_requested:
            message.was_in_junk = message.was_junked_by_filter = True
        if target_uids or source_uids or not target.is_complete:  # otherwise the user may have moved it
            completed_moves.append(move)
    state.journal = []
    return completed_moves


def _delete_entries(client: ImapClient, mailbox: Mailbox, uids: list[int]) -> None:
    client.delete_messages(mailbox, uids)
    for uid in uids:
        mailbox.entries.pop(uid, None)
