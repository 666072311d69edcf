"""A TLS proxy between the filter and Dovecot, which records commands, rewrites data and disconnects."""

import select
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress

from harness.dovecot import HOST


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, dovecot):
        super().__init__((HOST, 0), None)
        self.dovecot, self.port = dovecot, self.server_address[1]
        self.commands = []
        self.should_disconnect = lambda command: False
        self.forward_command = False  # whether the server executes the command that triggers a disconnect
        self.rewrite_request = self.rewrite_response = lambda data: data

    def disconnect_after(self, command_count, forward_command=False):
        """Disconnect once, at the command that follows the next `command_count` commands."""
        trigger_count = len(self.commands) + command_count + 1
        self.should_disconnect = lambda _: len(self.commands) == trigger_count
        self.forward_command = forward_command

    def finish_request(self, request, _):
        server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server_context.load_cert_chain(self.dovecot.root / "cert.pem", self.dovecot.root / "key.pem")
        client_context = self.dovecot.create_client_context()
        upstream = socket.create_connection((HOST, self.dovecot.port))
        for connection in (request, upstream):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with (
            suppress(OSError),
            client_context.wrap_socket(upstream, server_hostname=HOST) as server,
            server_context.wrap_socket(request, server_side=True) as client,
        ):
            self._forward_traffic(client, server)

    def _forward_traffic(self, client, server):
        partial_line = b""
        while True:
            source = select.select([client, server], [], [])[0][0]
            if not (data := source.recv(2**20)):
                return
            if source is server:
                client.sendall(self.rewrite_response(data))
                continue
            *lines, partial_line = (partial_line + data).split(b"\r\n")
            for line in lines:
                tag, _, command = line.partition(b" ")
                self.commands.append(command.decode(errors="replace"))
                is_disconnecting = self.should_disconnect(self.commands[-1])
                if not is_disconnecting or self.forward_command:
                    server.sendall(self.rewrite_request(line) + b"\r\n")
                if is_disconnecting:
                    while self.forward_command and command and _is_partial_response(server.recv(2**20), tag):
                        pass
                    return


def _is_partial_response(response, tag):
    return response and tag + b" " not in response and not response.startswith(b"+")


@contextmanager
def run_proxy(dovecot):
    with Proxy(dovecot) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
