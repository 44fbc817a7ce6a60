"""As much of SMB 2 as it takes to write files to a share and to talk through a named pipe."""

import struct
from itertools import count

from ..sessions import TO_CLIENT, TO_SERVER, TcpSession

PORT = 445
PIPES = "IPC$"
MOST_WRITTEN = 1 << 20

_NEGOTIATE, _SESSION_SETUP, _TREE_CONNECT, _CREATE, _CLOSE, _WRITE, _IOCTL = 0, 1, 3, 5, 6, 9, 11
_HEADER_SIZE = 64
_DIALECT = 0x0210
_DISK, _PIPE = 1, 2
_PIPE_TRANSCEIVE = 0x0011C017


class Share:
    """A connection to one share. A `ticket` stands for the credentials of a logon before it."""

    def __init__(self, session: TcpSession, name: str = "share", ticket: bytes = b"") -> None:
        self._session = session
        self._messages, self._files = count(), count(1)
        limits = [MOST_WRITTEN] * 3
        self._exchange(
            _NEGOTIATE,
            struct.pack("<HHH30xH", 36, 1, 1, _DIALECT),
            struct.pack("<HHH22x3I16xHH4x", 65, 1, _DIALECT, *limits, _HEADER_SIZE + 64, 0),
        )
        if ticket:
            self._exchange(
                _SESSION_SETUP,
                struct.pack("<HxB8xHH8x", 25, 1, _HEADER_SIZE + 24, len(ticket)) + ticket,
                struct.pack("<H2xHH", 9, _HEADER_SIZE + 8, 0),
            )
        path = f"\\\\server.test\\{name}".encode("utf-16-le")
        self._exchange(
            _TREE_CONNECT,
            struct.pack("<H2xHH", 9, _HEADER_SIZE + 8, len(path)) + path,
            struct.pack("<HB13x", 16, _PIPE if name == PIPES else _DISK),
        )

    def put(self, name: str, content: bytes) -> None:
        handle = self.open(name)
        for offset in range(0, len(content), MOST_WRITTEN):
            part = content[offset : offset + MOST_WRITTEN]
            self._exchange(
                _WRITE,
                struct.pack("<HHIQ16s16x", 49, _HEADER_SIZE + 48, len(part), offset, handle) + part,
                struct.pack("<H2xI8x", 17, len(part)),
            )
        self.close(handle)

    def open(self, name: str) -> bytes:
        """Returns the handle of a file or pipe."""
        handle, encoded = struct.pack("<QQ", next(self._files), 1), name.encode("utf-16-le")
        self._exchange(
            _CREATE,
            struct.pack("<H34xI4xHH8x", 57, 5, _HEADER_SIZE + 56, len(encoded)) + encoded,
            struct.pack("<H2xI56x16s8x", 89, 2, handle),
        )
        return handle

    def transceive(self, handle: bytes, request: bytes, response: bytes) -> None:
        """One message each way through a pipe."""
        control = struct.pack("<2xI16s", _PIPE_TRANSCEIVE, handle)
        asked = struct.pack("<II12xII4x", _HEADER_SIZE + 56, len(request), MOST_WRITTEN, 1)
        given = struct.pack("<I4xII8x", _HEADER_SIZE + 48, _HEADER_SIZE + 48, len(response))
        self._exchange(
            _IOCTL,
            struct.pack("<H", 57) + control + asked + request,
            struct.pack("<H", 49) + control + given + response,
        )

    def close(self, handle: bytes) -> None:
        self._exchange(_CLOSE, struct.pack("<H6x16s", 24, handle), struct.pack("<H58x", 60))

    def _exchange(self, command: int, request: bytes, response: bytes) -> None:
        number = next(self._messages)
        for direction, body in ((TO_SERVER, request), (TO_CLIENT, response)):
            fields = (_HEADER_SIZE, command, 1, direction, number, 1, 1)
            message = struct.pack("<4sH6xHHI4xQ4xIQ16x", b"\xfeSMB", *fields) + body
            self._session.send(direction, len(message).to_bytes(4) + message)
