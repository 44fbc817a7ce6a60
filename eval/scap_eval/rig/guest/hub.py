"""Carries every proxy's messages over the guest's one port.

tests/support/guest/message.h has the protocol.
"""

import select
import signal
import socket
import struct
import threading
import time
from contextlib import suppress
from enum import IntEnum
from itertools import count
from pathlib import Path

Kind = IntEnum("Kind", "START JOINED STARTED DATA TAKEN SIGNAL ABANDON ENDED ALIVE", start=0)
HEADER = struct.Struct("4I")
LARGEST = HEADER.size + 65536
# The agent speaks every two seconds, once it has started.
LONGEST_SILENCE, LONGEST_BOOT = 50, 300


class Hub(threading.Thread):
    """Runs until the guest dies or falls silent, and then lets every proxy fail."""

    def __init__(self, port: socket.socket, path: Path) -> None:
        super().__init__(daemon=True)
        self.answered = False
        self.failure: str | None = None
        self.guest_pids: dict[int, int] = {}  # by the proxy's pid
        self._port = port
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(str(path))
        self._listener.listen(64)
        self._ids = count(1)
        self._proxies: dict[int, socket.socket] = {}  # by job
        self._running: set[int] = set()
        self._received, self._unsent = bytearray(), bytearray()
        self._deadline = time.monotonic() + LONGEST_BOOT

    def run(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            while True:
                self._take_turn()
        except OSError as error:
            self.failure = str(error)
        finally:
            for end in (self._listener, *self._proxies.values()):
                end.close()

    def _take_turn(self) -> None:
        # Whoever has killed a proxy and waited for it takes the command to be dead,
        # so nothing new starts until it is.
        dying = self._running - self._proxies.keys()
        reading = [self._port, *self._proxies.values(), *([] if dying else [self._listener])]
        readable, writable, _ = select.select(reading, [self._port] if self._unsent else [], [], 1)
        if writable:
            del self._unsent[: self._port.send(self._unsent, socket.MSG_DONTWAIT)]
        if self._port in readable:
            self._read_port()
        elif time.monotonic() > self._deadline:
            raise TimeoutError("it has fallen silent")
        talking = [job for job, proxy in self._proxies.items() if proxy in readable]
        for job in talking:
            self._read_proxy(job)
        if self._listener in readable and not talking:
            self._proxies[next(self._ids)] = self._listener.accept()[0]

    def _read_proxy(self, job: int) -> None:
        try:
            message = self._proxies[job].recv(LARGEST)
        except ConnectionResetError:
            message = b""
        if not message:
            self._proxies.pop(job).close()
            message = HEADER.pack(job, Kind.ABANDON, 0, 0)
        _, kind, value, size = HEADER.unpack_from(message)
        if kind in (Kind.START, Kind.JOINED):
            self._running.add(job)
        if job in self._running:
            self._unsent += HEADER.pack(job, kind, value, size) + message[HEADER.size :]

    def _read_port(self) -> None:
        data = self._port.recv(4 * LARGEST)
        if not data:
            raise ConnectionError("it has stopped")
        self.answered, self._deadline = True, time.monotonic() + LONGEST_SILENCE
        self._received += data
        while len(self._received) >= HEADER.size:
            job, kind, value, size = HEADER.unpack_from(self._received)
            end = HEADER.size + size
            if len(self._received) < end:
                break
            if kind == Kind.ENDED:
                self._running.discard(job)
            if proxy := self._proxies.get(job):
                if kind == Kind.STARTED:
                    self.guest_pids[proxy.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)] = value
                with suppress(ConnectionError):
                    proxy.send(self._received[:end])
            del self._received[:end]
