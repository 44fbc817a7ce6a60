"""The sessions that carry markers. Each is valid traffic; the marker is only a string."""

from dataclasses import dataclass

from .background import PAGE_PARTS
from .content import Content
from .network import Network
from .protocols import dns, ftp, http, smtp, tls
from .sessions import OPPOSITE, TO_CLIENT, TO_SERVER, Direction, Session, TcpSession

RAW_TCP_PORT, RAW_UDP_PORT = 7100, 7200

# Requests take about 330 bytes, so the marked one falls on either side of the client's 16 KB head.
_KEEPALIVE_REQUESTS = (20, 100)


@dataclass(frozen=True)
class Scene:
    """What one attack session is made from."""

    network: Network
    content: Content
    marker: bytes
    direction: Direction
    depth: int  # Bytes of ordinary content ahead of the marker.
    ipv6: bool | None
    straddle: bool = False

    def connect(self, port: int) -> TcpSession:
        session = self.network.tcp(port, ipv6=self.ipv6)
        session.handshake()
        return session

    def marked(self, extension: str) -> bytes:
        """A body with the marker `depth` bytes in. A deep one goes on well after it."""
        after = self.content.rng.randint(40, 200 + self.depth // 10)
        body = self.content.body(extension, self.depth + after)
        return b"%b %b %b" % (body[: self.depth - 1], self.marker, body[self.depth - 1 :])

    def cuts(self, session: TcpSession, data: bytes) -> list[int]:
        """Shortens the first segment so that two full ones meet in a marker that is to straddle.

        A short segment at the marker itself would give its place away.
        """
        if not self.straddle or self.marker not in data:
            return []
        boundary = data.index(self.marker) + self.content.rng.randrange(1, len(self.marker))
        return [boundary % session.segment_size or session.segment_size]


def _exchange(scene: Scene, session: TcpSession, site: http.Site, request: bytes) -> None:
    page = scene.content.body("html", scene.content.rng.randint(200, 3000))
    session.send(TO_SERVER, request, split_at=scene.cuts(session, request))
    session.send(TO_CLIENT, site.response("html", page))


def _single_request(scene: Scene, site: http.Site, request: bytes) -> Session:
    session = scene.connect(http.PORT)
    _exchange(scene, session, site, request)
    session.close()
    return session


def _marked_request(scene: Scene, site: http.Site) -> bytes:
    return site.request(f"{scene.content.path()}?q={scene.marker.decode()}")


def _marked_header_request(scene: Scene, site: http.Site) -> bytes:
    return site.request(site.uri("html"), headers=[f"X-Request-Note: {scene.marker.decode()}"])


def _short_marked_page(scene: Scene) -> bytes:
    content = scene.content
    return b"%b %b %b" % (content.body("html", 500), scene.marker, content.body("txt", 300))


def _fetch_marked_page(scene: Scene, session: TcpSession, site: http.Site, page: bytes) -> Session:
    session.send(TO_SERVER, site.request(site.uri("html")))
    response = site.response("html", page)
    session.send(TO_CLIENT, response, split_at=scene.cuts(session, response))
    session.close()
    return session


def _after_large_responses(scene: Scene, site: http.Site) -> TcpSession:
    content, session = scene.content, scene.connect(http.PORT)
    extensions = content.rng.sample(("jpg", "js", "png", "html", "zip"), content.rng.randint(2, 5))
    for extension in extensions:
        body = content.body(extension, scene.depth // len(extensions))
        session.send(TO_SERVER, site.request(site.uri(extension)))
        session.send(TO_CLIENT, site.response(extension, body))
        session.pause(content.rng.uniform(0.05, 0.5))
    return session


def _after_many_requests(scene: Scene, site: http.Site) -> TcpSession:
    content, rng, session = scene.content, scene.content.rng, scene.connect(http.PORT)
    weights = [rng.expovariate(1) for _ in range(rng.randint(*_KEEPALIVE_REQUESTS))]
    for weight in weights:
        extension = rng.choice(PAGE_PARTS)
        body = content.body(extension, int(scene.depth * weight / sum(weights)) + 1)
        session.send(TO_SERVER, site.request(site.uri(extension)))
        session.send(TO_CLIENT, site.response(extension, body))
        session.pause(rng.expovariate(1 / 0.05))
    return session


def _last_of_many_requests(scene: Scene, site: http.Site, request: bytes) -> Session:
    session = _after_many_requests(scene, site)
    _exchange(scene, session, site, request)
    session.close()
    return session


def http_uri(scene: Scene) -> Session:
    site = http.Site(scene.content)
    return _single_request(scene, site, _marked_request(scene, site))


def http_header(scene: Scene) -> Session:
    site = http.Site(scene.content)
    return _single_request(scene, site, _marked_header_request(scene, site))


def http_cookie(scene: Scene) -> Session:
    site = http.Site(scene.content)
    site.cookie = f"session={scene.content.token(12)}; note={scene.marker.decode()}"
    return _single_request(scene, site, site.request(site.uri("html")))


def http_request_body(scene: Scene) -> Session:
    site = http.Site(scene.content)
    request = site.request(scene.content.path(), body=scene.marked("txt"), extension="txt")
    return _single_request(scene, site, request)


def http_response_body(scene: Scene) -> Session:
    site = http.Site(scene.content)
    return _fetch_marked_page(scene, scene.connect(http.PORT), site, scene.marked("html"))


def http_split_uri(scene: Scene) -> Session:
    site, session = http.Site(scene.content), scene.connect(http.PORT)
    request = _marked_request(scene, site)
    cut = request.index(scene.marker) + scene.content.rng.randrange(1, len(scene.marker))
    session.send(TO_SERVER, request, split_at=[cut])
    session.send(TO_CLIENT, site.response("html", scene.content.body("html", 600)))
    session.close()
    return session


def http_late_request(scene: Scene) -> Session:
    site = http.Site(scene.content)
    session = _after_large_responses(scene, site)
    _exchange(scene, session, site, _marked_request(scene, site))
    session.close()
    return session


def http_late_response(scene: Scene) -> Session:
    site, page = http.Site(scene.content), _short_marked_page(scene)
    return _fetch_marked_page(scene, _after_large_responses(scene, site), site, page)


def keepalive_uri(scene: Scene) -> Session:
    site = http.Site(scene.content)
    return _last_of_many_requests(scene, site, _marked_request(scene, site))


def keepalive_header(scene: Scene) -> Session:
    site = http.Site(scene.content)
    return _last_of_many_requests(scene, site, _marked_header_request(scene, site))


def keepalive_request_body(scene: Scene) -> Session:
    site = http.Site(scene.content)
    request = site.request(scene.content.path(), body=_short_marked_page(scene), extension="html")
    return _last_of_many_requests(scene, site, request)


def keepalive_response_body(scene: Scene) -> Session:
    site, page = http.Site(scene.content), _short_marked_page(scene)
    return _fetch_marked_page(scene, _after_many_requests(scene, site), site, page)


def tls_server_name(scene: Scene) -> Session:
    rng, session = scene.content.rng, scene.connect(tls.PORT)
    finished = tls.handshake(session, rng, f"{scene.marker.decode()}.example")
    session.send(TO_SERVER, finished + tls.records(rng, rng.randint(100, 600)))
    session.send(TO_CLIENT, tls.records(rng, rng.randint(200, 3000)))
    session.close()
    return session


def smtp_recipient(scene: Scene) -> Session:
    session = scene.connect(smtp.PORT)
    smtp.deliver(session, scene.content, scene.content.body("txt", 600), user=scene.marker.decode())
    session.close(TO_CLIENT)
    return session


def smtp_body(scene: Scene) -> Session:
    session = scene.connect(smtp.PORT)
    smtp.deliver(session, scene.content, scene.marked("txt"))
    session.close(TO_CLIENT)
    return session


def ftp_command(scene: Scene) -> Session:
    session = scene.connect(ftp.PORT)
    ftp.browse(session, scene.content, f"/pub/{scene.marker.decode()}")
    session.close(TO_CLIENT)
    return session


def dns_query(scene: Scene) -> Session:
    rng, session = scene.content.rng, scene.network.udp(dns.PORT, ipv6=scene.ipv6)
    dns.lookup(session, rng, f"{scene.marker.decode()}.test", dns.A, dns.addresses(rng, dns.A, 1))
    return session


def dns_answer(scene: Scene) -> Session:
    session = scene.network.udp(dns.PORT, ipv6=scene.ipv6)
    text = bytes([len(scene.marker)]) + scene.marker
    dns.lookup(session, scene.content.rng, scene.content.domain(), dns.TXT, [text])
    return session


def raw_tcp(
    scene: Scene, *, split: bool = False, fragment: bool = False, last_first: bool = False
) -> Session:
    session, sender = scene.connect(RAW_TCP_PORT), scene.direction
    if sender == TO_CLIENT:
        session.send(TO_SERVER, scene.content.body("json", 80))
    data = scene.marked("json")
    cuts = [scene.depth + scene.content.rng.randrange(1, len(scene.marker))] if split else []
    session.send(
        sender,
        data,
        split_at=cuts + scene.cuts(session, data),
        fragment_at=_cuts_inside_marker(scene) if fragment else (),
        last_first=last_first,
    )
    session.send(OPPOSITE[sender], b'{"ok":true}\n')
    session.close()
    return session


def raw_udp(scene: Scene, *, fragment: bool = False, last_first: bool = False) -> Session:
    session = scene.network.udp(RAW_UDP_PORT, ipv6=scene.ipv6)
    cuts = _cuts_inside_marker(scene) if fragment else ()
    session.send(TO_SERVER, scene.marked("json"), fragment_at=cuts, last_first=last_first)
    session.send(TO_CLIENT, b'{"ok":true}\n')
    return session


def late_udp(scene: Scene) -> Session:
    content, session = scene.content, scene.network.udp(RAW_UDP_PORT, ipv6=scene.ipv6)
    while session.sent[TO_SERVER] < scene.depth:
        session.send(TO_SERVER, content.body("json", content.rng.randint(800, 1400)))
    session.send(TO_SERVER, b"%b %b" % (content.body("json", 300), scene.marker))
    session.send(TO_CLIENT, b'{"ok":true}\n')
    return session


def _cuts_inside_marker(scene: Scene) -> list[int]:
    # Eight bytes in and eight apart, so that both survive rounding to fragment offsets.
    return [scene.depth + 8, scene.depth + 16]
