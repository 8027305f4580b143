import contextlib
import json
import socket
import stat
from contextlib import closing

import numpy as np
import pytest

from gcode_host.errors import InputError
from gcode_host.link.loop import Loop
from gcode_host.link.serial_port import SystemClock
from gcode_host.server import api_socket
from gcode_host.server.api_socket import MAX_CLIENTS, MAX_REQUEST_BYTES, REQUESTS_PER_POLL, ApiSocket, Watch


class Harness:
    def __init__(self, path):
        self.path, self.api, self.requests, self.peers = path, ApiSocket(path), [], []

    def connect(self):
        self.peers.append(socket.socket(socket.AF_UNIX))
        self.peers[-1].settimeout(5)
        self.peers[-1].connect(str(self.path))
        self.poll()
        return self.peers[-1]

    def poll(self):
        self.api.poll(lambda client, request: self.requests.append(request))


@pytest.fixture
def harness(tmp_path):
    harness = Harness(tmp_path / "s")
    yield harness
    for closable in (harness.api, *harness.peers):
        closable.close()


@pytest.fixture
def watched(harness):
    """A loop that polls the socket when it has news, and a list with an item for each poll."""
    loop, polls = Loop(SystemClock()), []
    with closing(Watch(harness.api, loop, lambda: polls.append(harness.poll()), 1.0)):
        yield loop, polls


def test_a_quiet_socket_is_not_polled(harness, watched):
    loop, polls = watched
    harness.connect()
    loop.sleep(0.1)
    assert polls == []


def test_requests_that_were_read_together_are_all_served(harness, watched):
    harness.connect().sendall(b"{}\x03" * 30)
    assert watched[0].run_until(lambda: len(harness.requests) == 30, 10)


def test_a_long_reply_is_finished_as_the_client_reads_it(harness, watched):
    peer, received = harness.connect(), b""
    harness.api.clients[0].send({"text": "x" * 600_000})
    while not received.endswith(b"\x03"):
        received += peer.recv(1 << 22)
        watched[0].sleep(0.03)
    assert len(received) > 600_000


def test_only_the_owner_can_open_the_socket(harness):
    assert stat.S_IMODE(harness.path.stat().st_mode) == 0o600


def test_a_live_socket_or_another_file_is_never_replaced(harness, tmp_path):
    with pytest.raises(InputError, match="another host"):
        ApiSocket(harness.path)
    (tmp_path / "file").write_text("kept")
    with pytest.raises(InputError, match="not a socket"):
        ApiSocket(tmp_path / "file")
    assert (tmp_path / "file").read_text() == "kept" and harness.path.is_socket()


def test_a_dead_hosts_socket_is_replaced(tmp_path):
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(tmp_path / "s"))
    ApiSocket(tmp_path / "s").close()
    assert not (tmp_path / "s").exists()


def test_requests_may_arrive_a_byte_at_a_time(harness):
    peer = harness.connect()
    for byte in b"one\x03two\x03thr":
        peer.send(bytes([byte]))
        harness.poll()
    assert harness.requests == [b"one", b"two"]


def test_a_flood_is_taken_a_little_each_poll_and_starves_nobody(harness):
    flooder, other = harness.connect(), harness.connect()
    flooder.send(b"x\x03" * 5000)
    other.send(b"stop\x03")
    harness.poll()
    assert harness.requests == [b"x"] * REQUESTS_PER_POLL + [b"stop"]


def test_a_poll_ends_when_its_time_is_up_and_the_next_serves_someone_else(harness, monkeypatch):
    monkeypatch.setattr(api_socket, "POLL_BUDGET_S", -1)
    for _ in range(3):
        harness.connect()
    for peer in harness.peers:
        peer.send(b"%d\x03" % peer.fileno() * 10)
    for _ in range(3):
        harness.poll()
    assert len(harness.requests) == len(set(harness.requests)) == 3


def test_requests_sent_before_hanging_up_still_count(harness):
    peer = harness.connect()
    peer.send(b"x\x03" * 9 + b"stop\x03")
    peer.close()
    for _ in range(5):
        harness.api.poll(lambda client, request: (harness.requests.append(request), client.send({})))
    assert harness.requests[-1] == b"stop" and not harness.api.clients


def test_an_endless_request_drops_the_client(harness):
    peer = harness.connect()
    with contextlib.suppress(BrokenPipeError, ConnectionResetError):
        for _ in range(MAX_REQUEST_BYTES // 50_000 + 3):
            peer.sendall(b"x" * 50_000)
            harness.poll()
    assert not harness.api.clients and not harness.requests


def test_a_client_that_never_reads_is_dropped_without_blocking(harness):
    harness.connect()
    (client,) = harness.api.clients
    for _ in range(100):
        client.send({"text": "x" * 100_000})
    assert client.closed


def test_a_long_reply_reaches_a_slow_reader_whole(harness):
    peer = harness.connect()
    harness.api.clients[0].send({"text": "é\x03" * 300_000, "array": np.arange(2.0), "nan": float("nan")})
    received = b""
    while not received.endswith(b"\x03"):
        received += peer.recv(30_000)
        harness.poll()
    assert json.loads(received[:-1]) == {"text": "é\x03" * 300_000, "array": [0, 1], "nan": None}


def test_clients_past_the_limit_are_turned_away(harness):
    peers = [harness.connect() for _ in range(MAX_CLIENTS + 1)]
    assert len(harness.api.clients) == MAX_CLIENTS and peers[-1].recv(1) == b""
