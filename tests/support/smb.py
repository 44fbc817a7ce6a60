"""As much of SMB 2 as it takes to write inert files to a share."""

import struct
from itertools import count

from scap_traces.sessions import TO_CLIENT, TO_SERVER

PORT = 445
NEGOTIATE, TREE_CONNECT, CREATE, CLOSE, WRITE = 0, 3, 5, 6, 9
HEADER_SIZE = 64
DIALECT = 0x0210
MOST_WRITTEN = 1 << 20


class Share:
    def __init__(self, session):
        self.session = session
        self._messages, self._files = count(), count(1)
        limits = [MOST_WRITTEN] * 3
        self._exchange(
            NEGOTIATE,
            struct.pack("<HHH30xH", 36, 1, 1, DIALECT),
            struct.pack("<HHH22x3I16xHH4x", 65, 1, DIALECT, *limits, HEADER_SIZE + 64, 0),
        )
        path = "\\\\server.test\\share".encode("utf-16-le")
        self._exchange(
            TREE_CONNECT,
            struct.pack("<H2xHH", 9, HEADER_SIZE + 8, len(path)) + path,
            struct.pack("<HB13x", 16, 1),
        )

    def put(self, name, content):
        handle, name = struct.pack("<QQ", next(self._files), 1), name.encode("utf-16-le")
        self._exchange(
            CREATE,
            struct.pack("<H34xI4xHH8x", 57, 5, HEADER_SIZE + 56, len(name)) + name,
            struct.pack("<H2xI56x16s8x", 89, 2, handle),
        )
        self._exchange(
            WRITE,
            struct.pack("<HHIQ16s16x", 49, HEADER_SIZE + 48, len(content), 0, handle) + content,
            struct.pack("<H2xI8x", 17, len(content)),
        )
        self._exchange(CLOSE, struct.pack("<H6x16s", 24, handle), struct.pack("<H58x", 60))

    def _exchange(self, command, request, response):
        number = next(self._messages)
        for direction, body in ((TO_SERVER, request), (TO_CLIENT, response)):
            fields = (HEADER_SIZE, command, 1, direction, number, 1, 1)
            message = struct.pack("<4sH6xHHI4xQ4xIQ16x", b"\xfeSMB", *fields) + body
            self.session.send(direction, len(message).to_bytes(4) + message)
