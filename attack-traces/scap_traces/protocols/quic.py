"""QUIC version 1 as an observer sees it: Initial packets that it can open, then random bytes."""

from random import Random

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF, HKDFExpand

from ..sessions import OPPOSITE, TO_CLIENT, TO_SERVER, Direction, UdpSession
from . import tls

PORT = 443

_VERSION = (1).to_bytes(4)
_INITIAL_SALT = bytes.fromhex("38762cf7f55934b34d179ae6a4c80cadccbb7f0a")  # RFC 9001, 5.2
_INITIAL, _HANDSHAKE, _SHORT = 0xC0, 0xE0, 0x40
_ACK_FRAME, _CRYPTO_FRAME = b"\x02", b"\x06"
_ID_SIZE, _NUMBER_SIZE, _TAG_SIZE = 8, 4, 16
_DATAGRAM_SIZE = 1250
_INITIAL_ROOM = _DATAGRAM_SIZE - (10 + 2 * _ID_SIZE + _NUMBER_SIZE + _TAG_SIZE)
_CRYPTO_ROOM = _INITIAL_ROOM - 16  # The rest is for the frame's header and an ACK.
_SHORT_OVERHEAD = 1 + _ID_SIZE + _NUMBER_SIZE + _TAG_SIZE
_ACK_SIZE = 8


class InitialKeys:
    """What protects one side's Initial packets. It follows from the client's first packet."""

    def __init__(self, first_id: bytes, direction: Direction) -> None:
        root = HKDF.extract(SHA256(), _INITIAL_SALT, first_id)
        secret = _expand(root, b"client in" if direction == TO_SERVER else b"server in", 32)
        self.key = _expand(secret, b"quic key", 16)
        self.iv = _expand(secret, b"quic iv", 12)
        self.header_key = _expand(secret, b"quic hp", 16)

    def protect(self, header: bytes, number: int, frames: bytes) -> bytes:
        """`header` runs up to the packet number."""
        nonce = (int.from_bytes(self.iv) ^ number).to_bytes(len(self.iv))
        sealed = AESGCM(self.key).encrypt(nonce, frames, header + number.to_bytes(_NUMBER_SIZE))
        mask = Cipher(algorithms.AES(self.header_key), modes.ECB()).encryptor().update(sealed[:16])
        masked_number = (number ^ int.from_bytes(mask[1:5])).to_bytes(_NUMBER_SIZE)
        return bytes([header[0] ^ mask[0] & 0x0F]) + header[1:] + masked_number + sealed


class Connection:
    def __init__(self, session: UdpSession, rng: Random) -> None:
        self._session = session
        self._rng = rng
        self._first_id = rng.randbytes(_ID_SIZE)
        self._ids = (rng.randbytes(_ID_SIZE), rng.randbytes(_ID_SIZE))  # Of each sender.

    def client_hello(self, server_name: str, *, hybrid: bool = False) -> None:
        """With a `hybrid` key share, the hello takes two datagrams."""
        hello = tls.quic_client_hello(self._rng, server_name, self._ids[TO_SERVER], hybrid)
        self._send_initials(TO_SERVER, self._first_id, b"", hello)

    def finish_handshake(self, *, resumed: bool = False) -> None:
        rng, session = self._rng, self._session
        ack = _ACK_FRAME + bytes(4)
        self._send_initials(TO_CLIENT, self._ids[TO_SERVER], ack, tls.quic_server_hello(rng))
        # A resumed session has no certificate chain to send.
        flight = 100 if resumed else rng.randint(2200, 4200)
        for direction, size in ((TO_CLIENT, flight), (TO_SERVER, 60)):
            for start in range(0, size, _CRYPTO_ROOM):
                sealed = rng.randbytes(min(_CRYPTO_ROOM, size - start) + _NUMBER_SIZE + _TAG_SIZE)
                peer = self._ids[OPPOSITE[direction]]
                header = self._long_header(_HANDSHAKE | rng.getrandbits(4), direction, peer)
                session.send(direction, header + _varint(len(sealed)) + sealed)

    def send(self, direction: Direction, size: int) -> None:
        """Send `size` bytes of a stream. The peer acknowledges every second packet."""
        room = _DATAGRAM_SIZE - _SHORT_OVERHEAD
        for index, start in enumerate(range(0, size, room)):
            self._send_short(direction, min(room, size - start))
            if index % 2:
                self._send_short(OPPOSITE[direction], _ACK_SIZE)

    def _send_initials(self, direction: Direction, peer: bytes, ack: bytes, hello: bytes) -> None:
        keys = InitialKeys(self._first_id, direction)
        header = self._long_header(_INITIAL | _NUMBER_SIZE - 1, direction, peer)
        header += b"\0" + _varint(_NUMBER_SIZE + _INITIAL_ROOM + _TAG_SIZE)  # It has no token.
        for number, start in enumerate(range(0, len(hello), _CRYPTO_ROOM)):
            part = hello[start : start + _CRYPTO_ROOM]
            frames = ack + _CRYPTO_FRAME + _varint(start) + _varint(len(part)) + part
            packet = keys.protect(header, number, frames.ljust(_INITIAL_ROOM, b"\0"))
            self._session.send(direction, packet)

    def _long_header(self, first_byte: int, direction: Direction, peer: bytes) -> bytes:
        own = self._ids[direction]
        return b"%c%b%c%b%c%b" % (first_byte, _VERSION, len(peer), peer, len(own), own)

    def _send_short(self, direction: Direction, size: int) -> None:
        header = bytes([_SHORT | self._rng.getrandbits(5)]) + self._ids[OPPOSITE[direction]]
        sealed = self._rng.randbytes(_NUMBER_SIZE + size + _TAG_SIZE)
        self._session.send(direction, header + sealed)


def _expand(secret: bytes, label: bytes, size: int) -> bytes:
    label = b"tls13 " + label
    return HKDFExpand(SHA256(), size, b"%b%c%b\0" % (size.to_bytes(2), len(label), label)).derive(
        secret
    )


def _varint(value: int) -> bytes:
    """The two-byte form, which holds all that fits a datagram."""
    return (0x4000 | value).to_bytes(2)
