"""Benign flows whose sizes follow a heavy-tailed distribution."""

from collections.abc import Callable, Iterator
from functools import partial
from random import Random
from typing import NamedTuple

from .content import Content
from .network import Network
from .protocols import dns, http, quic, smb, smtp, tls
from .sessions import TO_CLIENT, TO_SERVER, Session, TcpSession


class Mix(NamedTuple):
    """A deck of flows. Dealing whole decks gives even a short trace the right shares."""

    short_flows: dict[str, int]
    longer_flows: tuple[tuple[int, int, int], ...]  # how many, and the range of their sizes
    service_weights: dict[str, int]  # among the longer ones


# 86% up to 10 packets, 97% up to 70 and 0.4% over 1,000.
_WEB = Mix(
    {"dns": 190, "refused": 15, "http-short": 150, "tls-short": 75},
    ((55, 2_500, 48_000), (13, 70_000, 800_000), (2, 1_000_000, 12_000_000)),
    {"http": 55, "tls": 38, "smtp": 7},
)
MIXES = {
    "web": _WEB,
    "tls": Mix(
        _WEB.short_flows | {"http-short": 20, "tls-short": 205},
        _WEB.longer_flows,
        {"http": 6, "tls": 92, "smtp": 2},
    ),
    "short": _WEB._replace(longer_flows=()),
    "sensor": Mix(
        _WEB.short_flows | {"http-short": 120, "gzip-short": 30, "tls-short": 55, "quic-short": 20},
        _WEB.longer_flows,
        {"http": 35, "gzip": 15, "tls": 28, "quic": 10, "smtp": 6, "smb": 6},
    ),
}
_PARETO_SHAPE = 0.6
_LARGEST_FLOW_SHARE = 1 / 12  # So that one flow cannot take over a small trace.

# Bytes of pcap file: the mean that a flow takes besides its content, and per byte of content.
_FIXED_COST = {
    "dns": 225,
    "refused": 165,
    "http-short": 1480,
    "tls-short": 1620,
    "http": 3000,
    "tls": 5500,
    "smtp": 2700,
    "gzip-short": 1600,
    "gzip": 3000,
    "quic-short": 3300,
    "quic": 7500,
    "smb": 5500,
}
COST_PER_BYTE = 1.086

PAGE_PARTS = ("html", "html", "js", "js", "css", "json", "jpg", "jpg", "png")
_DOWNLOADS = ("mp4", "mp4", "zip", "zip", "bin", "jpg", "js", "json")
_DOWNLOAD_SIZE = 300_000
# About how many times smaller gzip makes each kind of text.
_COMPRESSION = {"html": 2.9, "js": 3.5, "css": 2.9, "json": 2.3}


class FlowPlan(NamedTuple):
    service: str
    content_size: int

    @property
    def cost(self) -> int:
        """An estimate of the flow's bytes in the pcap file."""
        return _FIXED_COST[self.service] + int(self.content_size * COST_PER_BYTE)


def plan_flows(rng: Random, budget: int, mix: Mix) -> Iterator[FlowPlan]:
    """Plans that cost about `budget` bytes in all."""
    largest = int(budget * _LARGEST_FLOW_SHARE) + 1
    while budget > 0:
        for service, size in _deck(rng, mix):
            plan = FlowPlan(service, min(size, largest, int(budget / COST_PER_BYTE) + 1))
            yield plan
            budget -= plan.cost
            if budget <= 0:
                return


def _deck(rng: Random, mix: Mix) -> list[FlowPlan]:
    deck = [
        FlowPlan(service, rng.randint(40, 1100) if service.endswith("-short") else 0)
        for service, count in mix.short_flows.items()
        for _ in range(count)
    ]
    weights = mix.service_weights
    for count, low, high in mix.longer_flows:
        services = rng.choices(list(weights), list(weights.values()), k=count)
        deck += [FlowPlan(service, _bounded_pareto(rng, low, high)) for service in services]
    rng.shuffle(deck)
    return deck


def _bounded_pareto(rng: Random, low: int, high: int) -> int:
    tail = 1 - rng.random() * (1 - (low / high) ** _PARETO_SHAPE)
    return int(low / tail ** (1 / _PARETO_SHAPE))


class Background:
    """Turns plans into packets."""

    def __init__(self, network: Network, content: Content) -> None:
        self._network = network
        self._content = content
        self._rng = content.rng

    def build(self, plan: FlowPlan) -> Session:
        if plan.service == "dns":
            return self._dns()
        if plan.service == "refused":
            session = self._network.tcp(self._rng.choice((http.PORT, tls.PORT, 8080)))
            session.refuse()
            return session
        if plan.service.startswith("quic"):
            return self._quic(plan.content_size, is_short=plan.service == "quic-short")
        conversations: dict[str, tuple[int, Callable[[TcpSession, int], None]]] = {
            "http-short": (http.PORT, self._short_http),
            "http": (http.PORT, self._http),
            "tls-short": (tls.PORT, self._short_tls),
            "tls": (tls.PORT, self._tls),
            "smtp": (smtp.PORT, self._smtp),
            "gzip-short": (http.PORT, self._short_gzip),
            "gzip": (http.PORT, partial(self._http, compresses=True)),
            "smb": (smb.PORT, self._smb),
        }
        port, converse = conversations[plan.service]
        session = self._network.tcp(port)
        session.handshake()
        converse(session, plan.content_size)
        if port != smtp.PORT and self._rng.random() < 0.6:
            # Browsers keep a connection open in case they need it again.
            session.pause(self._rng.uniform(0.5, 5))
        if self._rng.random() < 0.1:
            session.reset()
        else:
            session.close(self._rng.choice((TO_SERVER, TO_CLIENT)))
        return session

    def _dns(self) -> Session:
        rng, session = self._rng, self._network.udp(dns.PORT)
        record_type = rng.choice((dns.A, dns.A, dns.AAAA))
        answers = dns.addresses(rng, record_type, rng.choice((0, 1, 1, 1, 1, 1, 1, 2, 2, 4)))
        dns.lookup(session, rng, self._content.domain(), record_type, answers)
        return session

    def _short_http(self, session: TcpSession, size: int) -> None:
        site = http.Site(self._content)
        if size < 200:
            condition = f'If-None-Match: "{self._content.token(8)}"'
            uri = site.uri(self._rng.choice(PAGE_PARTS))
            session.send(TO_SERVER, site.request(uri, headers=[condition]))
            session.send(TO_CLIENT, site.not_modified())
        else:
            self._http_exchange(session, site, size)

    def _short_gzip(self, session: TcpSession, size: int) -> None:
        extension = self._rng.choice(list(_COMPRESSION))
        # So little text shrinks only by about half.
        self._gzip_exchange(session, http.Site(self._content), extension, size * 3 // 2)

    def _http(self, session: TcpSession, size: int, compresses: bool = False) -> None:
        site = http.Site(self._content)
        for part in self._exchange_sizes(session, size):
            if compresses and part <= _DOWNLOAD_SIZE:
                extension, ratio = self._rng.choice(list(_COMPRESSION.items()))
                self._gzip_exchange(session, site, extension, int(part * ratio))
            else:
                self._http_exchange(session, site, part)

    def _gzip_exchange(
        self, session: TcpSession, site: http.Site, extension: str, text_size: int
    ) -> None:
        body = http.compress(self._content.body(extension, text_size))
        chunked = self._rng.random() < 0.4
        session.send(TO_SERVER, site.request(site.uri(extension)))
        session.send(TO_CLIENT, site.response(extension, body, chunked=chunked, compressed=True))

    def _http_exchange(self, session: TcpSession, site: http.Site, size: int) -> None:
        rng, content = self._rng, self._content
        extension = rng.choice(_DOWNLOADS if size > _DOWNLOAD_SIZE else PAGE_PARTS)
        uri, body = site.uri(extension), content.body(extension, size)
        if rng.random() < 0.08:
            session.send(TO_SERVER, site.request(uri, body=body, extension=extension))
            session.send(TO_CLIENT, site.response("json", b'{"ok":true}\n'))
        else:
            chunked = extension in ("html", "json") and rng.random() < 0.4
            session.send(TO_SERVER, site.request(uri))
            session.send(TO_CLIENT, site.response(extension, body, chunked=chunked))

    def _short_tls(self, session: TcpSession, size: int) -> None:
        rng = self._rng
        finished = tls.handshake(session, rng, self._content.domain(), resumed=True)
        session.send(TO_SERVER, finished + tls.records(rng, size // 3 + 1))
        session.send(TO_CLIENT, tls.records(rng, size - size // 3))

    def _tls(self, session: TcpSession, size: int) -> None:
        rng = self._rng
        session.send(TO_SERVER, tls.handshake(session, rng, self._content.domain()))
        for part in self._exchange_sizes(session, size):
            request, response = rng.randint(100, 600), part
            if rng.random() < 0.08:
                request, response = response, request
            session.send(TO_SERVER, tls.records(rng, request))
            session.send(TO_CLIENT, tls.records(rng, response))

    def _quic(self, size: int, is_short: bool) -> Session:
        rng, session = self._rng, self._network.udp(quic.PORT)
        connection = quic.Connection(session, rng)
        connection.client_hello(self._content.domain(), hybrid=rng.random() < tls.HYBRID_SHARE)
        connection.finish_handshake(resumed=is_short)
        for part in [size] if is_short else self._exchange_sizes(session, size):
            connection.send(TO_SERVER, rng.randint(100, 600))
            connection.send(TO_CLIENT, part)
        return session

    def _smb(self, session: TcpSession, size: int) -> None:
        content = self._content
        share = smb.Share(session, content.word(), content.ticket())
        for part in self._exchange_sizes(session, size):
            extension = self._rng.choice(_DOWNLOADS)
            share.put(f"{content.word()}.{extension}", content.body(extension, part))

    def _smtp(self, session: TcpSession, size: int) -> None:
        content = self._content
        text_size = size if size < 10_000 else self._rng.randint(300, 5000)
        attachment = content.base64_lines(size - text_size)
        smtp.deliver(session, content, content.body("txt", text_size), attachment=attachment)

    def _exchange_sizes(self, session: Session, size: int) -> Iterator[int]:
        """Share `size` among the requests of a persistent connection, pausing between them."""
        rng = self._rng
        count = 1 if rng.random() < 0.4 else rng.randint(1, min(2 + size // 10_000, 20))
        weights = [rng.expovariate(1) for _ in range(count)]
        for index, weight in enumerate(weights):
            if index:
                session.pause(rng.expovariate(1 / 0.4))
            yield int(size * weight / sum(weights)) + 1
