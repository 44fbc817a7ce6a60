"""Connection-oriented DCERPC messages, each as a request and its response."""

import struct
from uuid import UUID

PORT = 135

_REQUEST, _RESPONSE, _BIND, _BIND_ACK = 0, 2, 11, 12
_WHOLE = 0x03  # The first fragment and the last.
_LITTLE_ENDIAN = 0x10
_HEADER = struct.Struct("<BxBBIH2xI")
_MAX_FRAGMENT = 5840
_NDR = UUID("8a885d04-1ceb-11c9-9fe8-08002b104860").bytes_le + struct.pack("<I", 2)


def bind(interface: UUID) -> tuple[bytes, bytes]:
    """The first call of a connection, for version 1.0 of the interface."""
    offer = struct.pack(
        "<HH4xB3x2xBx16sI", _MAX_FRAGMENT, _MAX_FRAGMENT, 1, 1, interface.bytes_le, 1
    )
    result = struct.pack("<HHIH4s2xB3x4x", _MAX_FRAGMENT, _MAX_FRAGMENT, 1, 4, b"135", 1)
    return _message(_BIND, 1, offer + _NDR), _message(_BIND_ACK, 1, result + _NDR)


def call(number: int, operation: int, arguments: bytes, results: bytes) -> tuple[bytes, bytes]:
    return (
        _message(_REQUEST, number, struct.pack("<I2xH", len(arguments), operation) + arguments),
        _message(_RESPONSE, number, struct.pack("<I4x", len(results)) + results),
    )


def _message(kind: int, number: int, body: bytes) -> bytes:
    return _HEADER.pack(5, kind, _WHOLE, _LITTLE_ENDIAN, _HEADER.size + len(body), number) + body
