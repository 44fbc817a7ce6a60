"""TLS 1.3 as an observer sees it: clear hellos, then records of random bytes."""

from random import Random

from ..sessions import TO_CLIENT, TO_SERVER, TcpSession

PORT = 443

_HANDSHAKE, _APPLICATION_DATA = b"\x16\x03\x03", b"\x17\x03\x03"
_CHANGE_CIPHER_SPEC = b"\x14\x03\x03\x00\x01\x01"
_CLIENT_HELLO, _SERVER_HELLO = b"\x01", b"\x02"
_SERVER_NAME, _GROUPS, _SIGNATURES, _ALPN = 0, 10, 13, 16
_PRE_SHARED_KEY, _VERSIONS, _PSK_MODES, _KEY_SHARE = 41, 43, 45, 51
_CIPHER_SUITES = bytes.fromhex("130113021303c02bc02fc02cc030cca9cca8")
_X25519 = b"\x00\x1d"
_MAX_RECORD = 16384
_RECORD_OVERHEAD = 17
_FINISHED_SIZE = 36


def handshake(
    session: TcpSession, rng: Random, server_name: str, *, resumed: bool = False
) -> bytes:
    """Exchange hellos. Returns the client's last flight, which travels with its first request."""
    session_id = rng.randbytes(32)
    session.send(TO_SERVER, _client_hello(rng, server_name, session_id, resumed))
    # A resumed session has no certificate chain to send.
    secret = records(rng, 100 if resumed else rng.randint(2200, 4200))
    session.send(TO_CLIENT, _server_hello(rng, session_id, resumed) + _CHANGE_CIPHER_SPEC + secret)
    return _CHANGE_CIPHER_SPEC + records(rng, _FINISHED_SIZE)


def records(rng: Random, size: int) -> bytes:
    """What `size` bytes of application data become."""
    return b"".join(
        _APPLICATION_DATA
        + _vector(2, rng.randbytes(min(_MAX_RECORD, size - start) + _RECORD_OVERHEAD))
        for start in range(0, size, _MAX_RECORD)
    )


def _client_hello(rng: Random, server_name: str, session_id: bytes, resumed: bool) -> bytes:
    extensions = {
        _SERVER_NAME: _vector(2, b"\x00" + _vector(2, server_name.encode())),
        _GROUPS: _vector(2, _X25519 + b"\x00\x17\x00\x18"),
        _SIGNATURES: _vector(2, bytes.fromhex("040308040401050308050501")),
        _ALPN: _vector(2, b"\x02h2\x08http/1.1"),
        _VERSIONS: _vector(1, b"\x03\x04\x03\x03"),
        _PSK_MODES: _vector(1, b"\x01"),
        _KEY_SHARE: _vector(2, _X25519 + _vector(2, rng.randbytes(32))),
    }
    if resumed:
        identity = _vector(2, rng.randbytes(128)) + rng.randbytes(4)
        binder = _vector(1, rng.randbytes(32))
        extensions[_PRE_SHARED_KEY] = _vector(2, identity) + _vector(2, binder)
    offer = _vector(2, _CIPHER_SUITES) + _vector(1, b"\x00")
    return _hello(rng, _CLIENT_HELLO, session_id, offer, extensions)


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
    return _HANDSHAKE + _vector(2, kind + _vector(3, body))


def _vector(length_size: int, data: bytes) -> bytes:
    return len(data).to_bytes(length_size) + data
