"""Sockets of ours inside a test bed."""

import ctypes
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol, TypeVar

from ..errors import EvalError

CLONE_NEWNET = 0x40000000

Opened = TypeVar("Opened")


class Namespaced(Protocol):
    namespace: str
    replay_interface: str


def in_namespace(bed: Namespaced, open_something: Callable[[], Opened]) -> Opened:
    def open_inside() -> Opened:
        with open(f"/run/netns/{bed.namespace}") as namespace:
            if ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) != 0:
                raise EvalError(f"cannot enter the namespace {bed.namespace}")
        return open_something()

    # Only this short-lived thread enters the namespace.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(open_inside).result()


def replay_socket(bed: Namespaced, interface: str | None = None) -> socket.socket:
    def open_link() -> socket.socket:
        link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        link.bind((interface or bed.replay_interface, 0))
        return link

    return in_namespace(bed, open_link)
