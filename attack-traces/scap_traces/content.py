"""Names, text and binary bodies with the variety of real traffic."""

import base64
import struct
from collections.abc import Callable
from itertools import accumulate
from random import Random

_COMMON_WORDS = """
the of and to in is that for it as with was on be by at this have from or one had not but what
all were when we there can an your which their said if will each about how up out them then many
some so these would other into has more two like see time could no make than first been its who
now people made over did down only way find use may water long little very after called just
where most know get through back much before good new write our used too any day same right look
think also around another came come work three must because does part even place well such here
take why help put different away again off went old number great tell say small every found still
between name should home big give line set own under read last never left end along while might
next below something thought both few those always show large often together asked house world
going want school important until form food keep children side without once life enough took
account report order product service search page news price market update system user support
"""
_SYLLABLE_STARTS = "b c d f g h j k l m n p r s t v w z br ch cl dr fl gr pl pr sh st th tr"
_SYLLABLE_ENDS = "a e i o u ai ea ou an en in on ar er or al el et it ist ent ing ion"
_INVENTED_WORDS = 5000
_LINES_PER_STYLE = 4000
_BINARY_MAGIC = {
    "jpg": b"\xff\xd8\xff\xe0\x00\x10JFIF\x00\x01\x01\x00\x00\x01\x00\x01\x00\x00",
    "png": b"\x89PNG\r\n\x1a\n\x00\x00\x00\x0dIHDR" + struct.pack("!II2B3x", 800, 600, 8, 6),
    "mp4": b"\x00\x00\x00\x18ftypmp42\x00\x00\x00\x00mp42isom",
    "zip": b"PK\x03\x04\x14\x00\x00\x00\x08\x00",
}
_HTML_START = b'<!DOCTYPE html>\n<html lang="en">\n<head><meta charset="utf-8"></head>\n<body>\n'


class Content:
    """Draws everything from one random source, so a seed fixes it all."""

    def __init__(self, rng: Random) -> None:
        self.rng = rng
        starts, ends = _SYLLABLE_STARTS.split(), _SYLLABLE_ENDS.split()
        self._vocabulary = _COMMON_WORDS.split() + [
            "".join(rng.choice(starts) + rng.choice(ends) for _ in range(rng.randint(1, 3)))
            for _ in range(_INVENTED_WORDS)
        ]
        # Zipf's law, as in natural language.
        self._weights = list(accumulate(1 / (rank + 3) for rank in range(len(self._vocabulary))))
        # Bodies are random draws from stocks of lines: composing each word would be too slow.
        styles: dict[str, Callable[[], str]] = {
            "html": self._html_line,
            "js": self._script_line,
            "css": self._style_line,
            "json": self._json_line,
            "txt": lambda: self.sentence()[:76] + "\r\n",
        }
        self._lines = {
            style: [make_line().encode() for _ in range(_LINES_PER_STYLE)]
            for style, make_line in styles.items()
        }

    def word(self) -> str:
        return self.rng.choice(self._vocabulary)

    def words(self, count: int) -> list[str]:
        return self.rng.choices(self._vocabulary, cum_weights=self._weights, k=count)

    def sentence(self) -> str:
        return " ".join(self.words(self.rng.randint(4, 16))).capitalize() + "."

    def token(self, size: int) -> str:
        return self.rng.randbytes(size).hex()

    def ticket(self) -> bytes:
        """Stands for the credentials of a logon, from NTLM's size to Kerberos's."""
        return self.rng.randbytes(self.rng.randint(300, 1800))

    def domain(self) -> str:
        host = self.rng.choice(("www", "www", "cdn", "api", "static", "mail", "img", "app"))
        return f"{host}.{self.word()}.{self.rng.choice(('example', 'test'))}"

    def path(self) -> str:
        return "/" + "/".join(self.words(self.rng.randint(1, 4)))

    def body(self, extension: str, size: int) -> bytes:
        """Exactly `size` bytes that look like a file with this extension."""
        if extension in _BINARY_MAGIC:
            return (_BINARY_MAGIC[extension] + self.rng.randbytes(size))[:size]
        if extension == "bin":
            return self._structured_binary(size)
        text = bytearray(_HTML_START if extension == "html" else b"")
        while len(text) < size:
            count = (size - len(text)) // 100 + 1
            text += b"".join(self.rng.choices(self._lines[extension], k=count))
        return bytes(text[:size])

    def base64_lines(self, size: int) -> bytes:
        """About `size` bytes of a mail attachment."""
        return base64.encodebytes(self.rng.randbytes(size * 57 // 78)).replace(b"\n", b"\r\n")

    def _structured_binary(self, size: int) -> bytes:
        """Uncompressed data: dense blocks, tables of small numbers, strings and padding."""
        rng, data = self.rng, bytearray()
        while len(data) < size:
            first, step = rng.getrandbits(20), rng.randint(1, 64)
            data += rng.randbytes(rng.randint(200, 6000))
            data += struct.pack("<128I", *range(first, first + 128 * step, step))
            data += "\0".join(self.words(12)).encode() + bytes(rng.randint(1, 200))
        return bytes(data[:size])

    def _html_line(self) -> str:
        a, b, c = self.words(3)
        match self.rng.randrange(7):
            case 0:
                return f'<li class="{a}-{b}"><a href="{self.path()}.html">{c}</a></li>\n'
            case 1:
                width = self.rng.randint(16, 900)
                return f'<img src="https://{self.domain()}/{a}.jpg" alt="{b}" width="{width}">\n'
            case 2:
                return f'<div id="{a}" class="{b} {c}"><span>{self.sentence()}</span></div>\n'
            case 3:
                return f"<tr><td>{a} {b}</td><td>{self.rng.randrange(100_000)}</td></tr>\n"
            case _:
                return f"<p>{self.sentence()} {self.sentence()}</p>\n"

    def _script_line(self) -> str:
        a, b, c, number = self.word(), self.word(), self.word(), self.rng.randrange(1000)
        return self.rng.choice(
            (
                f"function {a}({b}, {c}) {{ return {b}.length > {number} ? {c} : null; }}\n",
                f'var {a} = document.getElementById("{b}-{c}");\n',
                f"for (let i = 0; i < {a}.length; i++) {{ {b}[i] = {c}(i + {number}); }}\n",
                f'if (typeof {a} !== "undefined") {{ window.{b} = {a}.{c} || {{}}; }}\n',
                f'{a}.addEventListener("click", (event) => this.{b}(event.target, "{c}"));\n',
            )
        )

    def _style_line(self) -> str:
        name = self.rng.choice(("margin", "padding", "width", "font-size", "line-height", "top"))
        rule = f"color: #{self.token(3)}; {name}: {self.rng.randrange(64)}px;"
        return f".{self.word()}-{self.word()} {{ {rule} }}\n"

    def _json_line(self) -> str:
        number, key = self.rng.randrange(10**7), self.word()
        return f'{{"id":{number},"{key}":"{self.token(6)}","text":"{self.sentence()}"}}\n'
