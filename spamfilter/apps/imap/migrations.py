"""Migrate memory.json to the current format, one version at a time.

A step maps the decoded JSON of one format to that of the next. It uses the stored keys and none of the
current types, so it stays valid when those change.
"""

from typing import Any

from spamfilter.apps.imap.state import FORMAT_VERSION

type JsonObject = dict[str, Any]


def migrate_state(state: JsonObject) -> JsonObject:
    """Return `state` in the current format. Raise ValueError if its format is unknown."""
    if state["format"] > FORMAT_VERSION:
        raise ValueError(f"format {state['format']} is from a newer spamfilter")
    if state["format"] < min(MIGRATION_STEPS):
        raise ValueError(f"format must be at least {min(MIGRATION_STEPS)}, got {state['format']}")
    for version in range(state["format"], FORMAT_VERSION):
        state = MIGRATION_STEPS[version](state) | {"format": version + 1}
    return state


def _migrate_from_format_1(old: JsonObject) -> JsonObject:
    model, junk_mailbox = old["begun"] or (None, None)
    mailboxes = {name: _convert_mailbox_1(name, box, junk_mailbox) for name, box in old["folders"].items()}
    last_moves = []  # format 1 had no history file, and kept these for --undo
    for key, source, _, _, target, standing in old["last"]:
        last_moves.append({"action": "moved", "key": key, "folder": target})
        # Format 1 still listed a message in the mailbox that it had been moved out of.
        if stale := mailboxes.get(source if old["standings"].get(key) == standing else target):
            stale["copies"] = {uid: entry for uid, entry in stale["copies"].items() if entry[0] != key}
    return {
        "model": model,
        "folders": mailboxes,
        "messages": {key: _convert_standing_1(standing) for key, standing in old["standings"].items()},
        "journal": [move[:5] for move in old["journal"]],
        "inherited": last_moves,
    }


def _convert_mailbox_1(name: str, old: JsonObject, junk_mailbox: str | None) -> JsonObject:
    deleted_uids = set(old["deleted"])
    return {
        "name": name,
        "purpose": "inbox" if name == "INBOX" else "junk" if name == junk_mailbox else "other",
        "validity": old["validity"],
        "new_from": (old["stamp"] or [0])[0],
        # Format 1 stored no keywords. Assume both, so that neither appears newly set.
        "copies": {
            uid: [key, size_bytes, delivery_time, ["$Junk", "$NotJunk"]]
            for uid, (key, size_bytes, delivery_time, _) in old["copies"].items()
            if int(uid) not in deleted_uids
        },
    }


def _convert_standing_1(standing: str) -> JsonObject:
    label = {"good": "ham", "junked": "spam"}.get(standing)
    return {
        "new": standing == "new",
        "original": label is not None,
        "verdict": "unsure",  # format 1 stored no verdicts, so any message may have the `unsure` keyword
        "junked": standing in ("caught", "junked"),
        "caught": standing == "caught",
        "settled": label is not None,
        "label": label,
    }


def _migrate_from_format_2(old: JsonObject) -> JsonObject:
    return old  # format 3 only adds fields, each with a default


MIGRATION_STEPS = frozendict({1: _migrate_from_format_1, 2: _migrate_from_format_2})  # by the version read
