"""What the lists and fingerprints of rules/*-classes.rules hold. All of it is invented."""

from hashlib import sha256
from uuid import UUID

from ..network import Host, reserved_host
from ..sessions import TO_CLIENT, TO_SERVER, Direction

_LISTED_HOSTS, _LISTED_NAMES = 32, 100


def _hosts(side: Direction) -> tuple[Host, ...]:
    return tuple(reserved_host(side, 7 * index + 3) for index in range(_LISTED_HOSTS))


def _names(purpose: str) -> tuple[str, ...]:
    digests = (sha256(f"{purpose} {index}".encode()).hexdigest() for index in range(_LISTED_NAMES))
    return tuple(
        f"{digest[: 8 + index % 9]}.{('example', 'test')[index % 2]}"
        for index, digest in enumerate(digests)
    )


LISTED_CLIENTS, LISTED_SERVERS = _hosts(TO_SERVER), _hosts(TO_CLIENT)
DNS_NAMES, SERVER_NAMES = _names("dns"), _names("sni")

# No browser offers these, so each gives a hello a fingerprint of its own.
JA3_CIPHER_SUITES = bytes.fromhex("1301c0ac009c1303c09e")
JA4_CIPHER_SUITES = bytes.fromhex("13011304c0ad009dc09f0067")

INTERFACE = UUID("5ca90000-1e27-4000-8000-000009000270")
OPERATION = 77

SWEPT_PORT = 7400
SCANNED_PORTS = range(7401, 7500)
SCAN_COUNT, THRESHOLD_COUNT = 20, 5
