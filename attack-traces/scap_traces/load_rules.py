"""Signatures that never match but make an engine work as a public rule set does.

Such sets are mostly HTTP rules with a few literals each and a regular expression in every
second one. Most fast patterns are rare, but some are ordinary words, and those send benign
traffic on to the rule's other checks. Here one of those checks is always a random token.
"""

from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from .content import Content

ENGINES = ("suricata", "snort")
FIRST_SID = 9_100_001

_COMMON_PATTERN_SHARE = 0.03
_PCRE_SHARE = 0.5


class _Target(NamedTuple):
    """Where a rule looks, in each engine's words."""

    weight: int
    app_protocol: str
    transport: str
    port: str
    flow: str
    sticky_buffer: str = ""  # Suricata
    modifier: str = ""  # Snort
    pcre_flag: str = ""  # Snort


_TO_SERVER, _TO_CLIENT = "established,to_server", "established,to_client"
_TARGETS = (
    _Target(45, "http", "tcp", "80", _TO_SERVER, "http.uri", "http_uri", "U"),
    _Target(10, "http", "tcp", "80", _TO_SERVER, "http.header", "http_header", "H"),
    _Target(6, "http", "tcp", "80", _TO_SERVER, "http.request_body", "http_client_body", "P"),
    _Target(1, "http", "tcp", "80", _TO_SERVER, "http.cookie", "http_cookie", "C"),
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


def load_rules(engine: str, count: int, seed: int) -> Iterator[str]:
    """One seed gives both engines the same patterns under the same sids."""
    if engine not in ENGINES:
        raise ValueError(f"unknown engine {engine!r}")
    content = Content(Random(f"load rules {seed}"))
    weights = [target.weight for target in _TARGETS]
    for sid in range(FIRST_SID, FIRST_SID + count):
        (target,) = content.rng.choices(_TARGETS, weights)
        yield _rule(engine, sid, target, content)


def _rule(engine: str, sid: int, target: _Target, content: Content) -> str:
    snort = engine == "snort"
    options = [f'msg:"SCAP load {sid}"', f"flow:{target.flow}"]
    if target.sticky_buffer and not snort:
        options.append(target.sticky_buffer)
    elif target.sticky_buffer == "file.data":
        options.append("file_data")
    for pattern, *settings in _contents(target, content):
        options += [f'content:"{pattern}"', *settings]
        if snort and target.modifier:
            options.append(target.modifier)
    if content.rng.random() < _PCRE_SHARE:
        options.append(f'pcre:"/{_expression(content)}/i{target.pcre_flag if snort else ""}"')
    options += [f"sid:{sid}", "rev:1"]
    ports = ("any", target.port) if target.flow != _TO_CLIENT else (target.port, "any")
    protocol = target.transport if snort else target.app_protocol
    return f"alert {protocol} any {ports[0]} -> any {ports[1]} ({'; '.join(options)};)"


def _contents(target: _Target, content: Content) -> list[tuple[str, ...]]:
    rng = content.rng
    if rng.random() < _COMMON_PATTERN_SHARE:
        fast = next(word for word in iter(content.word, "") if len(word) >= 4)
    elif not target.sticky_buffer and rng.random() < 0.5:
        fast = f"|{rng.randbytes(rng.randint(4, 12)).hex(' ')}|"
    else:
        lead, tail = rng.choice("/_.-="), rng.choice(("", "=", ".php", ".asp", "(", "/"))
        fast = f"{lead}{content.word()}{rng.choice('_-.')}{content.word()}{tail}"
    contents: list[tuple[str, ...]] = [(fast, "nocase", "fast_pattern")]
    contents += [(word, "nocase", "distance:0") for word in content.words(rng.randint(0, 2))]
    # 64 random bits that the traffic never holds.
    return [*contents, (f"~{content.token(8)}", "distance:0")]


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
