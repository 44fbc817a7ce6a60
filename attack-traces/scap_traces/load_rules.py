"""Signatures that never match but make an engine work as a public rule set does.

Such sets are mostly HTTP rules with a few literals each and a regular expression in every
second one. Most fast patterns are rare, but some are ordinary words or only a byte or two, and
those send benign traffic on to the rule's other checks. Here the last check is a random token.
"""

from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from .content import Content

ENGINES = ("suricata", "snort", "snort3")
FIRST_SID = 9_100_001

_WORD_PATTERN_SHARE, _SHORT_PATTERN_SHARE = 0.03, 0.02
_PCRE_SHARE = 0.5


class _Target(NamedTuple):
    """Where a rule looks, in each engine's words."""

    weight: int
    app_protocol: str
    transport: str
    port: str
    flow: str
    sticky_buffer: str = ""  # Suricata
    modifier: str = ""  # Snort 2.9; in Snort 3 it is a sticky buffer
    pcre_flag: str = ""  # Snort 2.9


_TO_SERVER, _TO_CLIENT = "established,to_server", "established,to_client"
_TARGETS = (
    _Target(45, "http", "tcp", "80", _TO_SERVER, "http.uri", "http_uri", "U"),
    _Target(11, "http", "tcp", "80", _TO_SERVER, "http.header", "http_header", "H"),
    _Target(6, "http", "tcp", "80", _TO_SERVER, "http.request_body", "http_client_body", "P"),
    _Target(14, "http", "tcp", "80", _TO_CLIENT, "file.data"),
    _Target(4, "tcp", "tcp", "80", _TO_CLIENT),
    _Target(3, "tls", "tcp", "443", _TO_SERVER, "tls.sni"),
    _Target(1, "tcp", "tcp", "443", _TO_CLIENT),
    _Target(5, "dns", "udp", "53", "to_server", "dns.query"),
    _Target(2, "tcp", "tcp", "25", _TO_SERVER),
    _Target(4, "tcp", "tcp", "any", _TO_SERVER),
    _Target(3, "tcp", "tcp", "any", _TO_CLIENT),
    _Target(2, "udp", "udp", "any", "to_server"),
)


def load_rules(engine: str, count: int, seed: int, costly_only: bool = False) -> Iterator[str]:
    """One seed gives every engine the same patterns under the same sids.

    `costly_only` keeps those whose fast pattern is ordinary, which load in a fraction of the time.
    """
    if engine not in ENGINES:
        raise ValueError(f"unknown engine {engine!r}")
    content = Content(Random(f"load rules {seed}"))
    weights = [target.weight for target in _TARGETS]
    for sid in range(FIRST_SID, FIRST_SID + count):
        (target,) = content.rng.choices(_TARGETS, weights)
        draw = content.rng.random()
        rule = _rule(engine, sid, target, _fast_pattern(target, content, draw), content)
        if not costly_only or draw < _WORD_PATTERN_SHARE + _SHORT_PATTERN_SHARE:
            yield rule


def _rule(engine: str, sid: int, target: _Target, fast_pattern: str, content: Content) -> str:
    options = [f'msg:"SCAP load {sid}"', f"flow:{target.flow}"]
    if buffer := _sticky_buffer(engine, target):
        options += ["service:http", buffer] if engine == "snort3" else [buffer]
    options.append(_content(engine, target, fast_pattern, "nocase", "fast_pattern"))
    for word in content.words(content.rng.randint(0, 2)):
        options.append(_content(engine, target, word, "nocase", "distance:0"))
    if content.rng.random() < _PCRE_SHARE:
        flag = target.pcre_flag if engine == "snort" else ""
        options.append(f'pcre:"/{_expression(content)}/i{flag}"')
    # 64 random bits that the traffic never holds.
    options.append(_content(engine, target, f"~{content.token(8)}"))
    options += [f"sid:{sid}", "rev:1"]
    ports = ("any", target.port) if target.flow != _TO_CLIENT else (target.port, "any")
    protocol = target.app_protocol if engine == "suricata" else target.transport
    return f"alert {protocol} any {ports[0]} -> any {ports[1]} ({'; '.join(options)};)"


def _sticky_buffer(engine: str, target: _Target) -> str:
    if engine == "suricata":
        return target.sticky_buffer
    if target.sticky_buffer == "file.data":
        return "file_data"
    return target.modifier if engine == "snort3" else ""


def _content(engine: str, target: _Target, pattern: str, *modifiers: str) -> str:
    option = f'content:"{pattern}"'
    if engine == "snort3":
        return ",".join([option, *(modifier.replace(":", " ") for modifier in modifiers)])
    buffer = [target.modifier] if engine == "snort" and target.modifier else []
    return "; ".join([option, *modifiers, *buffer])


def _fast_pattern(target: _Target, content: Content, draw: float) -> str:
    rng = content.rng
    if draw < _WORD_PATTERN_SHARE:
        return content.words(1)[0]
    if draw < _WORD_PATTERN_SHARE + _SHORT_PATTERN_SHARE:
        return f"|{rng.randbytes(rng.randint(1, 2)).hex(' ')}|"
    if not target.sticky_buffer and rng.random() < 0.5:
        return f"|{rng.randbytes(rng.randint(4, 12)).hex(' ')}|"
    lead, tail = rng.choice("/_.-="), rng.choice(("", "=", ".php", ".asp", "(", "/"))
    return f"{lead}{content.word()}{rng.choice('_-.')}{content.word()}{tail}"


def _expression(content: Content) -> str:
    first, second, count = content.word(), content.word(), content.rng.randint(4, 32)
    return content.rng.choice(
        (
            rf"{first}=[a-f0-9]{{{count}}}&{second}=",
            rf"(?:{first}|{second})\s*\(.{{0,{count}}}\)",
            rf"{first}.+{second}",
            rf"[?&]{first}=[^&]*{second}\d+",
        )
    )
