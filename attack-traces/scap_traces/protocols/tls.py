"""TLS 1.3 as an observer sees it: clear hellos, then records of random bytes."""

from random import Random
from typing import NamedTuple

from ..sessions import TO_CLIENT, TO_SERVER, TcpSession

PORT = 443
HYBRID_SHARE = 1 / 3  # Of the hellos that may have a post-quantum key share, those that do.

_HANDSHAKE, _APPLICATION_DATA = b"\x16\x03\x03", b"\x17\x03\x03"
_CHANGE_CIPHER_SPEC = b"\x14\x03\x03\x00\x01\x01"
_CLIENT_HELLO, _SERVER_HELLO = b"\x01", b"\x02"
_SERVER_NAME, _GROUPS, _SIGNATURES, _ALPN = 0, 10, 13, 16
_PRE_SHARED_KEY, _VERSIONS, _PSK_MODES, _KEY_SHARE = 41, 43, 45, 51
_QUIC_PARAMETERS, _SOURCE_CONNECTION_ID = 57, b"\x0f"
_CIPHER_SUITES = bytes.fromhex("130113021303c02bc02fc02cc030cca9cca8")
_X25519 = b"\x00\x1d"
_HYBRID, _HYBRID_KEY_SIZE = b"\x11\xec", 1216  # X25519 with ML-KEM-768.
_MAX_RECORD = 16384
_RECORD_OVERHEAD = 17
_FINISHED_SIZE = 36


class Client(NamedTuple):
    """What sets one program's hellos apart."""

    cipher_suites: bytes = _CIPHER_SUITES
    knows_hybrid: bool = False
    shares_hybrid: bool = False  # A post-quantum key share takes the hello past one packet.


BROWSER = Client()


def handshake(
    session: TcpSession,
    rng: Random,
    server_name: str,
    *,
    resumed: bool = False,
    client: Client = BROWSER,
) -> bytes:
    """Exchange hellos. Returns the client's last flight, which travels with its first request."""
    session_id = rng.randbytes(32)
    hello = _client_hello(rng, server_name, session_id, resumed, client)
    session.send(TO_SERVER, _HANDSHAKE + _vector(2, hello))
    # A resumed session has no certificate chain to send.
    secret = records(rng, 100 if resumed else rng.randint(2200, 4200))
    hello = _server_hello(rng, session_id, resumed)
    session.send(TO_CLIENT, _HANDSHAKE + _vector(2, hello) + _CHANGE_CIPHER_SPEC + secret)
    return _CHANGE_CIPHER_SPEC + records(rng, _FINISHED_SIZE)


def records(rng: Random, size: int) -> bytes:
    """What `size` bytes of application data become."""
    return b"".join(
        _APPLICATION_DATA
        + _vector(2, rng.randbytes(min(_MAX_RECORD, size - start) + _RECORD_OVERHEAD))
        for start in range(0, size, _MAX_RECORD)
    )


def quic_client_hello(rng: Random, server_name: str, connection_id: bytes, hybrid: bool) -> bytes:
    """QUIC carries the message without a record around it."""
    client = Client(_CIPHER_SUITES[:6], shares_hybrid=hybrid)
    extensions = _client_extensions(rng, server_name, client) | {
        _ALPN: _vector(2, b"\x02h3"),
        _VERSIONS: _vector(1, b"\x03\x04"),
        _QUIC_PARAMETERS: _SOURCE_CONNECTION_ID + _vector(1, connection_id),
    }
    return _hello(rng, _CLIENT_HELLO, b"", _offer(client), extensions)


def quic_server_hello(rng: Random) -> bytes:
    return _server_hello(rng, b"", resumed=False)


def _client_hello(
    rng: Random, server_name: str, session_id: bytes, resumed: bool, client: Client
) -> bytes:
    extensions = _client_extensions(rng, server_name, client)
    if resumed:
        identity = _vector(2, rng.randbytes(128)) + rng.randbytes(4)
        binder = _vector(1, rng.randbytes(32))
        extensions[_PRE_SHARED_KEY] = _vector(2, identity) + _vector(2, binder)
    return _hello(rng, _CLIENT_HELLO, session_id, _offer(client), extensions)


def _client_extensions(rng: Random, server_name: str, client: Client) -> dict[int, bytes]:
    groups, shares = _X25519 + b"\x00\x17\x00\x18", _X25519 + _vector(2, rng.randbytes(32))
    if client.knows_hybrid or client.shares_hybrid:
        groups = _HYBRID + groups
    if client.shares_hybrid:
        shares = _HYBRID + _vector(2, rng.randbytes(_HYBRID_KEY_SIZE)) + shares
    return {
        _SERVER_NAME: _vector(2, b"\x00" + _vector(2, server_name.encode())),
        _GROUPS: _vector(2, groups),
        _SIGNATURES: _vector(2, bytes.fromhex("040308040401050308050501")),
        _ALPN: _vector(2, b"\x02h2\x08http/1.1"),
        _VERSIONS: _vector(1, b"\x03\x04\x03\x03"),
        _PSK_MODES: _vector(1, b"\x01"),
        _KEY_SHARE: _vector(2, shares),
    }


def _offer(client: Client) -> bytes:
    return _vector(2, client.cipher_suites) + _vector(1, b"\x00")


def _server_hello(rng: Random, session_id: bytes, resumed: bool) -> bytes:
    extensions = {_VERSIONS: b"\x03\x04", _KEY_SHARE: _X25519 + _vector(2, rng.randbytes(32))}
    if resumed:
        extensions[_PRE_SHARED_KEY] = b"\x00\x00"
    return _hello(rng, _SERVER_HELLO, session_id, _CIPHER_SUITES[:2] + b"\x00", extensions)


def _hello(
    rng: Random, kind: bytes, session_id: bytes, ciphers: bytes, extensions: dict[int, bytes]
) -> bytes:
    encoded = b"".join(code.to_bytes(2) + _vector(2, data) for code, data in extensions.items())
    body = b"\x03\x03" + rng.randbytes(32) + _vector(1, session_id) + ciphers + _vector(2, encoded)
    return kind + _vector(3, body)


def _vector(length_size: int, data: bytes) -> bytes:
    return len(data).to_bytes(length_size) + data
