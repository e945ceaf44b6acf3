"""A burst of requests at a store that is healthy, frozen, or slow but within its timeout."""

import signal
import socket
import threading
import time
from collections import Counter
from contextlib import suppress
from queue import SimpleQueue
from socketserver import BaseRequestHandler, ThreadingTCPServer

from strains.client import address, connect, head, outcome, read_to_end
from strains.gateway import LIMIT, Gateway
from strains.origin import Origin
from strains.redis_server import Redis
from strains.trial import MIB, Trial, comes_true

BURST = 2000
TIMEOUT_MS = 500
DELAY_MS = 300


def slow_relay(trial: Trial, redis: Redis) -> int:
    def deliver(pieces: SimpleQueue[tuple[float, bytes]], sink: socket.socket) -> None:
        with suppress(OSError):
            while (next_up := pieces.get())[1]:
                time.sleep(max(0, next_up[0] - time.monotonic()))
                sink.sendall(next_up[1])

    def copy(source: socket.socket, sink: socket.socket, delay_ms: int) -> None:
        """Like distance: each piece is late by the delay, and does not hold up the next."""
        pieces: SimpleQueue[tuple[float, bytes]] = SimpleQueue()
        threading.Thread(target=deliver, args=(pieces, sink), daemon=True).start()
        with suppress(OSError):
            while piece := source.recv(MIB):
                pieces.put((time.monotonic() + delay_ms / 1000, piece))
        pieces.put((0, b""))

    class Relay(BaseRequestHandler):
        def handle(self) -> None:
            with connect(redis.port) as server:
                threading.Thread(target=copy, args=(self.request, server, 0), daemon=True).start()
                copy(server, self.request, DELAY_MS)

    relay = ThreadingTCPServer(("127.0.0.1", 0), Relay)
    relay.daemon_threads = True
    threading.Thread(target=relay.serve_forever, daemon=True).start()
    trial.cleanup.callback(relay.server_close)
    trial.cleanup.callback(relay.shutdown)
    return relay.server_address[1]


def start(trial: Trial, store_port: int) -> Gateway:
    settings = f'store.url = "redis://127.0.0.1:{store_port}"\nstore.timeout = "{TIMEOUT_MS}ms"'
    gateway = Gateway(trial, Origin(trial).port, settings).start()
    comes_true(lambda: gateway.metric("store_up") == 1)
    return gateway


def burst(trial: Trial, gateway: Gateway, clients: int = 1) -> None:
    crowd = [connect(gateway.port) for _ in range(BURST)]
    with gateway.serving():
        began = time.monotonic()
        for number, connection in enumerate(crowd):
            client = f"X-Forwarded-For: {address(number % clients)}"
            connection.sendall(head("GET", "/limited", client, "Connection: close"))
        # Timed apart from the answers, which also wait for the origin.
        comes_true(lambda: gateway.metric("store_decisions") >= BURST)
        decided = time.monotonic() - began
        outcomes = Counter(outcome(read_to_end(connection)) for connection in crowd)
        seconds = time.monotonic() - began
    figures = f"{dict(outcomes)} decided in {decided:.1f} s, answered in {seconds:.1f} s"
    figures += f", {gateway.metric('store_outages')} outages"
    admitted = min(BURST, LIMIT * clients)
    trial.check(outcomes == Counter({"200": admitted, "429": BURST - admitted}), figures)


def healthy_with_many_clients(trial: Trial) -> None:
    burst(trial, start(trial, Redis(trial).port), clients=BURST)


def frozen(trial: Trial) -> None:
    redis = Redis(trial)
    gateway = start(trial, redis.port)
    redis.process.send_signal(signal.SIGSTOP)
    burst(trial, gateway)


def slow(trial: Trial) -> None:
    burst(trial, start(trial, slow_relay(trial, Redis(trial))))


def slow_with_many_clients(trial: Trial) -> None:
    burst(trial, start(trial, slow_relay(trial, Redis(trial))), clients=BURST)


SCENARIOS = [healthy_with_many_clients, frozen, slow, slow_with_many_clients]
