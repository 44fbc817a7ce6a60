"""HTTP/1.1 messages."""

import zlib
from collections.abc import Sequence

from ..content import Content

PORT = 80
GZIP_BITS = 16 + zlib.MAX_WBITS
CONTENT_TYPES = {
    "html": "text/html; charset=utf-8",
    "js": "application/javascript",
    "css": "text/css",
    "json": "application/x-ndjson",
    "txt": "text/plain",
    "jpg": "image/jpeg",
    "png": "image/png",
    "mp4": "video/mp4",
    "zip": "application/zip",
    "bin": "application/octet-stream",
}
_USER_AGENTS = (
    "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0",
    (
        "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) "
        "Chrome/126.0.0.0 Safari/537.36"
    ),
    (
        "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 "
        "(KHTML, like Gecko) Version/17.5 Mobile/15E148 Safari/604.1"
    ),
)
_CHUNK_SIZE = 16384


class Site:
    """One browser's visit to one server: what stays the same between its requests."""

    def __init__(self, content: Content) -> None:
        rng = content.rng
        self._content = content
        self._host = content.domain()
        self._user_agent = rng.choice(_USER_AGENTS)
        self._server = rng.choice(("nginx", "nginx/1.24.0", "Apache", "Caddy"))
        self.cookie = f"session={content.token(rng.randint(8, 40))}" if rng.random() < 0.5 else ""

    def uri(self, extension: str) -> str:
        content = self._content
        uri = f"{content.path()}.{extension}"
        if content.rng.random() < 0.35:
            uri += f"?{content.word()}={content.word()}&v={content.rng.randrange(100_000)}"
        return uri

    def request(
        self, uri: str, *, headers: Sequence[str] = (), body: bytes = b"", extension: str = "json"
    ) -> bytes:
        """A GET, or a POST if there is a body."""
        lines = [
            f"{'POST' if body else 'GET'} {uri} HTTP/1.1",
            f"Host: {self._host}",
            f"User-Agent: {self._user_agent}",
            "Accept: */*",
            "Accept-Language: en-US,en;q=0.9",
            "Accept-Encoding: gzip, deflate",
            "Connection: keep-alive",
            *headers,
        ]
        if self._content.rng.random() < 0.6:
            lines.append(f"Referer: http://{self._host}{self._content.path()}")
        if self.cookie:
            lines.append(f"Cookie: {self.cookie}")
        if body:
            lines += [f"Content-Type: {CONTENT_TYPES[extension]}", f"Content-Length: {len(body)}"]
        return _message(lines, body)

    def response(
        self, extension: str, body: bytes, *, chunked: bool = False, compressed: bool = False
    ) -> bytes:
        """`compressed` says that the body has been through `compress`."""
        lines = [*self._status("200 OK"), f"Content-Type: {CONTENT_TYPES[extension]}"]
        if compressed:
            lines.append("Content-Encoding: gzip")
        if not chunked:
            return _message([*lines, f"Content-Length: {len(body)}"], body)
        chunks = [body[start : start + _CHUNK_SIZE] for start in range(0, len(body), _CHUNK_SIZE)]
        encoded = b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in [*chunks, b""])
        return _message([*lines, "Transfer-Encoding: chunked"], encoded)

    def not_modified(self) -> bytes:
        return _message(self._status("304 Not Modified"), b"")

    def _status(self, status: str) -> list[str]:
        return [
            f"HTTP/1.1 {status}",
            "Date: Tue, 14 Nov 2023 22:13:20 GMT",
            f"Server: {self._server}",
            f'ETag: "{self._content.token(8)}"',
            f"Cache-Control: max-age={self._content.rng.choice((0, 60, 3600, 86400))}",
        ]


def compress(body: bytes) -> bytes:
    return zlib.compress(body, wbits=GZIP_BITS)


def _message(lines: Sequence[str], body: bytes) -> bytes:
    return "\r\n".join(lines).encode() + b"\r\n\r\n" + body
