"""Filter an IMAP account, and train on its user's actions.

mailboxes, state, events, feedback    pure: mailbox roles, the stored types, the labels that actions imply
account, migrations, history          the account's files
password, connection, client          the IMAP protocol
sync, moves, run                      keep the stored state and the server consistent
training, filtering, undo, lookup     the steps of a run
session, output, history_output       start runs, and format their results
"""
