"""A mail client for the test host: `send [TO...]` < MESSAGE, or `move ID FROM TO [USER]`."""

import imaplib
import smtplib
import sys
import time


def send_mail(*recipients):
    for _ in range(1800):  # Exim detaches before it listens
        try:
            server = smtplib.SMTP("127.0.0.1", local_hostname="example.org", source_address=("127.0.0.2", 0))
            break
        except ConnectionRefusedError:
            time.sleep(0.05)
    with server:
        server.sendmail(
            "", recipients or ["alice@localhost"], sys.stdin.buffer.read().replace(b"\n", b"\r\n")
        )


def move_message(message_id, source, target, user="alice"):
    with imaplib.IMAP4("127.0.0.1") as server:
        server.login(user, "secret")
        server.select(source)
        _, [uid] = server.uid("SEARCH", "HEADER", "Message-ID", f'"{message_id}"')
        assert uid
        status, _ = server.uid("MOVE", uid, target)
        assert status == "OK"


if __name__ == "__main__":
    {"send": send_mail, "move": move_message}[sys.argv[1]](*sys.argv[2:])
