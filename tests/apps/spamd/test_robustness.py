"""`spamfilter serve` under misbehaving clients, worker faults and signals."""

import os
import re
import select
import signal
import socket
import sqlite3
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from harness.waiting import wait_until
from spamfilter import Filter
from spamfilter.apps.spamd.connections import MAX_BUFFERED_BYTES, MAX_CONNECTIONS
from spamfilter.apps.spamd.pool import SLOW_SLOT_COUNT
from spamfilter.mail.raw import MAX_MESSAGE_BYTES
from tests.apps.spamd.support import (
    FAULT_INJECTOR,
    LARGE_MESSAGE,
    OK_STATUS,
    TEMPFAIL_STATUS,
    TRAIN_SPAM_HEADERS,
    build_request,
    read_reply,
)
from tests.apps.synthetic_mail import FORGED_HEADERS, build_message
from tests.support import run_command


def test_misbehaving_clients_do_not_block_others(start_server):
    server = start_server(program=FAULT_INJECTOR)  # for its short shutdown grace period
    complete_request = build_request("PROCESS", build_message("spam"))
    idle_client, incomplete_client, non_reading_client = (
        server.send_bytes(),
        server.send_bytes(complete_request[:-1]),
        server.send_bytes(build_request("PROCESS", LARGE_MESSAGE * 3)),
    )
    for part in (b"", complete_request[:20], complete_request[:-1], complete_request):
        server.send_bytes(part).close()
    assert read_reply(server.send_bytes(b"\x16\x03\x01 hello\r\n")).startswith(b"SPAMD/1.0 76 ")
    oversized = server.send_bytes(b"CHECK SPAMC/1.5\r\n\r\n" + bytes(MAX_MESSAGE_BYTES + 2**20))
    assert read_reply(oversized).startswith(b"SPAMD/1.0 65 ")
    server.assert_responsive()
    with non_reading_client:
        server.process.terminate()
        assert read_reply(idle_client).startswith(TEMPFAIL_STATUS)
        assert read_reply(incomplete_client).startswith(TEMPFAIL_STATUS)
        assert server.process.wait(90) == 0


def test_idle_client_times_out(start_server):
    assert read_reply(start_server("--timeout", "1").send_bytes()).startswith(TEMPFAIL_STATUS)


def test_connection_limit_evicts_longest_idle_client(start_server):
    server = start_server("--timeout", "600")
    with ExitStack() as stack:
        idle_clients = [stack.enter_context(server.send_bytes()) for _ in range(MAX_CONNECTIONS + 100)]
        server.assert_responsive()
        assert read_reply(idle_clients[0]).startswith(TEMPFAIL_STATUS)


def test_buffer_limit_evicts_longest_idle_client(start_server):
    server, part = (
        start_server("--timeout", "600"),
        b"CHECK SPAMC/1.5\r\n\r\n" + bytes(MAX_BUFFERED_BYTES // 3 + 2**20),
    )
    with server.send_bytes(part) as oldest, server.send_bytes(part), server.send_bytes(part):
        assert read_reply(oldest).startswith(TEMPFAIL_STATUS)
        server.assert_responsive()


def test_reset_connections_release_their_buffers(start_server):
    def get_resident_bytes():
        server.assert_responsive()
        return int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]) * os.sysconf(
            "SC_PAGE_SIZE"
        )

    server, size = start_server("--port", "0"), 40 * 2**20
    port = int(re.search(r"port (\d+)", server.log)[1])
    before = get_resident_bytes()
    for _ in range(8):
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(b"CHECK SPAMC/1.5\r\n\r\n" + bytes(size))
            connection.setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
            )  # ends in a reset
            time.sleep(0.1)  # so that the reset finds the server waiting
    wait_until(lambda: server.log.count("refused") == 8)
    assert get_resident_bytes() < before + 3 * size


@pytest.mark.parametrize("fault", ["busy_loop", "exhaust_memory", "crash"])
def test_worker_fault_gives_unsure(start_server, fault):
    server, raw = (
        start_server("--allow-tell", program=FAULT_INJECTOR),
        f"Fault: {fault}\n".encode() + build_message("spam"),
    )
    process_client, tell_client = (
        server.send_bytes(build_request("PROCESS", FORGED_HEADERS + raw)),
        server.send_bytes(build_request("TELL", raw, TRAIN_SPAM_HEADERS)),
    )
    filtered = read_reply(process_client)
    assert b"Spam: False ; 0.0 " in filtered and b"unsure: the message could not be read" in filtered
    assert filtered.endswith(raw) and b"X-Spam-Flag" not in filtered
    assert read_reply(tell_client).startswith(TEMPFAIL_STATUS)
    server.assert_responsive()
    assert b"DidSet" in server.send_request("TELL", build_message("spam"), TRAIN_SPAM_HEADERS)


def test_blocked_requests_do_not_block_others(start_server):
    server = start_server("--allow-tell", program=FAULT_INJECTOR)
    raw = b"Fault: block\n" + build_message("spam")
    blocked_clients = [server.send_bytes(build_request("CHECK", raw)) for _ in range(SLOW_SLOT_COUNT + 2)]
    server.assert_responsive()
    wait_until(
        lambda: len(server.list_worker_pids()) <= SLOW_SLOT_COUNT + 1
    )  # the blocked ones, and an idle one
    assert b"Spam: True" in server.send_request("CHECK", b"Fault: delay\n" + build_message("spam"))
    blocked_clients += [
        server.send_bytes(build_request("CHECK", raw + LARGE_MESSAGE)),
        server.send_bytes(build_request("TELL", raw, TRAIN_SPAM_HEADERS)),
    ]
    assert server.send_request("CHECK", LARGE_MESSAGE).startswith(OK_STATUS + b"Spam: True")
    assert b"DidSet" in server.send_request("TELL", build_message("spam", 1), TRAIN_SPAM_HEADERS)
    assert select.select(blocked_clients, [], [], 0)[0] == []

    Path("unblock").touch()  # they were slow and did not fail, so each gets its real verdict
    assert all(re.search(b"Spam: True|DidSet", read_reply(connection)) for connection in blocked_clients)


def test_leaking_worker_is_replaced(start_server):
    server = start_server(program=FAULT_INJECTOR)
    server.assert_responsive()
    server.assert_responsive()
    [first_pid] = server.list_worker_pids()
    assert b"Spam: True" in server.send_request("CHECK", b"Fault: leak_memory\n" + build_message("spam"))
    wait_until(lambda: not is_running(first_pid))
    server.assert_responsive()


def test_burst_over_connection_limit_is_fully_served(start_server):
    server = start_server(program=FAULT_INJECTOR)  # for its long eviction grace period
    burst = [server.send_bytes() for _ in range(MAX_CONNECTIONS + 50)]
    for connection in burst:
        connection.sendall(build_request("CHECK", build_message("spam")))
    assert all(read_reply(connection).startswith(OK_STATUS) for connection in burst)


def test_shutdown_evicts_idle_client(start_server):
    server = start_server(program=FAULT_INJECTOR)
    idle_client = server.send_bytes(b"CHECK")
    server.process.terminate()
    assert read_reply(idle_client).startswith(TEMPFAIL_STATUS) and server.process.wait(90) == 0


def test_tell_waiting_for_lock_does_not_block_others(start_server):
    server = start_server("--allow-tell")
    with closing(sqlite3.connect("model")) as other_writer:
        other_writer.execute("BEGIN IMMEDIATE")
        waiting = server.send_bytes(build_request("TELL", build_message("spam"), TRAIN_SPAM_HEADERS))
        server.assert_responsive()
        assert server.send_request("CHECK", LARGE_MESSAGE).startswith(OK_STATUS)
    assert b"DidSet: local" in read_reply(waiting)


def test_concurrent_clients_get_own_replies_during_training(start_server):
    def check_reply(index):
        raw = build_message("spam", index)
        if index % 50:
            return server.send_request("PROCESS", raw).endswith(raw)
        return b"DidSet" in server.send_request("TELL", raw, TRAIN_SPAM_HEADERS)

    server = start_server("--allow-tell", "--workers", "2")
    with ThreadPoolExecutor(200) as clients:
        assert all(clients.map(check_reply, range(1000)))
    assert Filter("model").info()["spam"] == 80
    wait_until(lambda: "refitted the sample weights" in server.log)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_shutdown_completes_pending_requests(start_server, signal_number):
    server, raw = start_server("--allow-tell"), build_message("spam")
    requests = [build_request("PROCESS", raw), build_request("TELL", raw, TRAIN_SPAM_HEADERS)]
    server.assert_responsive()
    connections = [server.send_bytes(data[:-10]) for data in requests]
    for pid in [*server.list_worker_pids(), server.process.pid]:  # as systemd and a terminal do
        os.kill(int(pid), signal_number)
    wait_until(lambda: not Path("socket").exists())
    for connection, data in zip(connections, requests, strict=True):
        connection.sendall(data[-10:])
    assert read_reply(connections[0]).endswith(raw) and b"DidSet" in read_reply(connections[1])
    assert server.process.wait(90) == 0


def test_server_recovers_from_killed_worker_and_killed_server(start_server):
    server = start_server()
    server.assert_responsive()
    os.kill(int(server.list_worker_pids()[0]), signal.SIGKILL)
    wait_until(lambda: not server.list_worker_pids())
    server.assert_responsive()
    [worker] = server.list_worker_pids()
    server.process.kill()
    wait_until(lambda: not is_running(worker))
    start_server().assert_responsive()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_socket_path_in_use_is_rejected(start_server):
    server = start_server()
    assert Path("socket").stat().st_mode & 0o777 == 0o660
    for path in ("socket", "model", "no/directory"):
        assert (
            b"cannot listen on" in run_command("serve", "--model", "model", "--socket", path, status=1).stderr
        )
    server.assert_responsive()


def test_sighup_is_ignored(start_server):
    server = start_server()
    server.assert_responsive()
    for pid in (server.process.pid, *server.list_worker_pids()):
        os.kill(int(pid), signal.SIGHUP)
    server.assert_responsive()
    assert server.process.poll() is None
