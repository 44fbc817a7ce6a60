"""The sessions of each class of attack. Each is valid traffic that does nothing."""

import math
import string
import zlib
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from ..attack_sessions import RAW_TCP_PORT, Scene
from ..background import PAGE_PARTS, Background, FlowPlan
from ..protocols import dcerpc, dns, http, quic, smb, tls
from ..sessions import TO_CLIENT, TO_SERVER, Session, TcpSession
from . import indicators

EXCUSE = b"inert-excuse"

_LISTED_SERVICES = ("dns", "refused", "http-short", "tls-short", "http", "tls")
_MOST_REPEATS = 4  # As a multiple of the rule's count.


class Staged(NamedTuple):
    """One attack. The rule needs `span` of the last session's payload, or else its first packet."""

    sessions: Sequence[Session]
    span: range | None = None


def listed_server(scene: Scene) -> Staged:
    server = scene.content.rng.choice(indicators.LISTED_SERVERS)
    return _ordinary_flow(scene, Background(scene.network.between(server=server), scene.content))


def listed_client(scene: Scene) -> Staged:
    client = scene.content.rng.choice(indicators.LISTED_CLIENTS)
    return _ordinary_flow(scene, Background(scene.network.between(client=client), scene.content))


def _ordinary_flow(scene: Scene, background: Background) -> Staged:
    service = scene.content.rng.choice(_LISTED_SERVICES)
    size = min(scene.depth, 1100) if service.endswith("-short") else scene.depth
    return Staged([background.build(FlowPlan(service, size))])


def listed_query(scene: Scene) -> Staged:
    rng, session = scene.content.rng, scene.network.udp(dns.PORT)
    answers = dns.addresses(rng, dns.A, rng.randint(0, 2))
    dns.lookup(session, rng, rng.choice(indicators.DNS_NAMES), dns.A, answers)
    return Staged([session], range(session.sent[TO_SERVER]))


def listed_server_name(scene: Scene) -> Staged:
    return _tls_visit(scene, scene.content.rng.choice(indicators.SERVER_NAMES), tls.BROWSER)


def peculiar_hello(scene: Scene, cipher_suites: bytes) -> Staged:
    return _tls_visit(scene, scene.content.domain(), tls.Client(cipher_suites, knows_hybrid=True))


def _tls_visit(scene: Scene, name: str, client: tls.Client) -> Staged:
    rng, session = scene.content.rng, scene.connect(tls.PORT)
    client = client._replace(shares_hybrid=rng.random() < tls.HYBRID_SHARE)
    finished = tls.handshake(session, rng, name, client=client)
    hello = range(session.sent[TO_SERVER])
    session.send(TO_SERVER, finished + tls.records(rng, rng.randint(100, 600)))
    session.send(TO_CLIENT, tls.records(rng, scene.depth))
    session.close()
    return Staged([session], hello)


def quic_server_name(scene: Scene) -> Staged:
    rng, session = scene.content.rng, scene.network.udp(quic.PORT)
    connection = quic.Connection(session, rng)
    connection.client_hello(
        f"{scene.marker.decode()}.example", hybrid=rng.random() < tls.HYBRID_SHARE
    )
    hello = range(session.sent[TO_SERVER])
    connection.finish_handshake()
    connection.send(TO_SERVER, rng.randint(100, 600))
    connection.send(TO_CLIENT, scene.depth)
    return Staged([session], hello)


def compressed_body(scene: Scene, *, chunked: bool = False) -> Staged:
    site, session = _visit(scene)
    body = http.compress(scene.marked("html"))

    def shows_marker(size: int) -> bool:
        return scene.marker in zlib.decompressobj(http.GZIP_BITS).decompress(body[:size])

    needed = body[: bisect_left(range(len(body)), True, key=shows_marker)]
    session.send(TO_SERVER, site.request(site.uri("html")))
    session.send(TO_CLIENT, site.response("html", body, chunked=chunked, compressed=True))
    return _closed(scene, session, needed)


def encoded_path(scene: Scene) -> Staged:
    encoded = "".join(f"%{byte:02X}" for byte in scene.marker)
    return _request_for(scene, f"{scene.content.path()}/{encoded}", encoded)


def encoded_query(scene: Scene) -> Staged:
    """Some characters stay as they are, but never three in a row."""
    rng = scene.content.rng
    encoded = "".join(
        chr(byte) if index % 3 and rng.random() < 0.5 else f"%{byte:02x}"
        for index, byte in enumerate(scene.marker)
    )
    return _request_for(scene, f"{scene.content.path()}?q={encoded}", encoded)


def pattern_in_uri(scene: Scene) -> Staged:
    token = _patterned_token(scene)
    return _request_for(scene, f"{scene.content.path()}/{token}", token)


def pattern_in_stream(scene: Scene) -> Staged:
    token, session = _patterned_token(scene).encode(), scene.connect(RAW_TCP_PORT)
    session.send(TO_SERVER, scene.marked("json").replace(scene.marker, token))
    session.send(TO_CLIENT, b'{"ok":true}\n')
    return _closed(scene, session, token)


def _patterned_token(scene: Scene) -> str:
    """No position has a fixed character, so no literal can stand for the pattern."""
    alphabets = (string.ascii_uppercase, string.digits, string.ascii_lowercase, "_~")
    return "".join(map(scene.content.rng.choice, alphabets * 6))


def flagged_body(scene: Scene) -> Staged:
    site, session = _visit(scene)
    session.send(TO_SERVER, site.request(f"{scene.content.path()}?q=inert-flag-body"))
    session.send(TO_CLIENT, site.response("html", scene.marked("html")))
    return _closed(scene, session, scene.marker)


def flagged_status(scene: Scene) -> Staged:
    """The response is an ordinary one: only the request before it makes it alert."""
    site, session = _visit(scene)
    session.send(TO_SERVER, site.request(f"{scene.content.path()}?q=inert-flag-status"))
    start = session.sent[TO_CLIENT]
    session.send(TO_CLIENT, site.not_modified())
    response = range(start, session.sent[TO_CLIENT])
    session.close()
    return Staged([session], response)


def repeated_requests(scene: Scene, *, keep_alive: bool = False) -> Staged:
    content, site = scene.content, http.Site(scene.content)
    network = scene.network.between(scene.network.spare_host(TO_SERVER), scene.network.server())
    count = _repeats(scene, indicators.THRESHOLD_COUNT)
    sessions = []
    for requests in [count] if keep_alive else [1] * count:
        session = network.tcp(http.PORT)
        session.handshake()
        for _ in range(requests):
            form = f'{{"user":"{content.word()}","token":"{content.token(8)}"}}\n'.encode()
            session.send(TO_SERVER, site.request(f"/{scene.marker.decode()}", body=form))
            session.send(TO_CLIENT, site.response("json", b'{"ok":false}\n'))
            session.pause(content.rng.uniform(0.01, 0.1))
        session.close()
        sessions.append(session)
    return Staged(sessions, _last(sessions[-1].stream(TO_SERVER), scene.marker))


def host_sweep(scene: Scene) -> Staged:
    network = scene.network.between(client=scene.network.spare_host(TO_SERVER))
    count = _repeats(scene, indicators.SCAN_COUNT)
    return _probe(scene, [network.tcp(indicators.SWEPT_PORT) for _ in range(count)])


def port_scan(scene: Scene) -> Staged:
    network = scene.network.between(scene.network.spare_host(TO_SERVER), scene.network.server())
    count = _repeats(scene, indicators.SCAN_COUNT)
    ports = scene.content.rng.sample(indicators.SCANNED_PORTS, count)
    return _probe(scene, [network.tcp(port) for port in ports])


def _probe(scene: Scene, sessions: Sequence[TcpSession]) -> Staged:
    for session in sessions:
        session.refuse(silently=scene.content.rng.random() < 0.5)
    return Staged(sessions)


def _repeats(scene: Scene, count: int) -> int:
    """Log-uniform, from just enough for the rule to plenty."""
    return round(count * math.pow(_MOST_REPEATS, scene.content.rng.random()))


def smb_share(scene: Scene) -> Staged:
    content, session = scene.content, scene.connect(smb.PORT)
    share = smb.Share(session, scene.marker.decode(), content.ticket())
    share.put(f"{content.word()}.bin", content.body("bin", scene.depth))
    return _closed(scene, session, scene.marker.decode().encode("utf-16-le"))


def smb_file_name(scene: Scene) -> Staged:
    content, session = scene.content, scene.connect(smb.PORT)
    share = smb.Share(session, content.word(), content.ticket())
    for size in _earlier_sizes(scene):
        share.put(f"{content.word()}.bin", content.body("bin", size))
    share.put(f"{scene.marker.decode()}.txt", content.body("txt", content.rng.randint(100, 3000)))
    return _closed(scene, session, scene.marker.decode().encode("utf-16-le"))


def dcerpc_over_tcp(scene: Scene) -> Staged:
    session = scene.connect(dcerpc.PORT)

    def exchange(request: bytes, response: bytes) -> None:
        session.send(TO_SERVER, request)
        session.send(TO_CLIENT, response)

    return _closed(scene, session, _calls(scene, exchange))


def dcerpc_over_smb(scene: Scene) -> Staged:
    session = scene.connect(smb.PORT)
    share = smb.Share(session, smb.PIPES, scene.content.ticket())
    pipe = share.open("srvsvc")  # Suricata looks for DCERPC only in pipes that it knows.
    request = _calls(scene, partial(share.transceive, pipe))
    share.close(pipe)
    return _closed(scene, session, request)


def _calls(scene: Scene, exchange: Callable[[bytes, bytes], None]) -> bytes:
    """Bind and make a few calls. Returns the last request, which the rule looks for."""
    rng = scene.content.rng
    exchange(*dcerpc.bind(indicators.INTERFACE))
    operations = [*rng.sample(range(20), rng.randint(0, 3)), indicators.OPERATION]
    for number, operation in enumerate(operations, 2):
        arguments, results = (rng.randbytes(4 * rng.randint(5, 150)) for _ in range(2))
        request, response = dcerpc.call(number, operation, arguments, results)
        exchange(request, response)
    return request


def excused_by_flowbit(scene: Scene) -> Staged:
    site, session = _visit(scene)
    session.send(TO_SERVER, site.request(f"{scene.content.path()}?q={EXCUSE.decode()}-flowbit"))
    session.send(TO_CLIENT, site.response("html", scene.marked("html")))
    return _closed(scene, session, scene.marker)


def excused_by_pass(scene: Scene) -> Staged:
    """Excuse and marker are in one request, because Snort's `pass` reaches no further."""
    site, session = _visit(scene)
    uri = f"{scene.content.path()}?q={EXCUSE.decode()}-pass"
    session.send(TO_SERVER, site.request(uri, body=scene.marked("txt"), extension="txt"))
    session.send(TO_CLIENT, site.response("json", b'{"ok":true}\n'))
    return _closed(scene, session, scene.marker)


def _visit(scene: Scene) -> tuple[http.Site, TcpSession]:
    """An HTTP connection that is ready for the request that matters."""
    content, site, session = scene.content, http.Site(scene.content), scene.connect(http.PORT)
    for size in _earlier_sizes(scene):
        extension = content.rng.choice(PAGE_PARTS)
        session.send(TO_SERVER, site.request(site.uri(extension)))
        session.send(TO_CLIENT, site.response(extension, content.body(extension, size)))
        session.pause(content.rng.uniform(0.02, 0.3))
    return site, session


def _earlier_sizes(scene: Scene) -> list[int]:
    """A third of the attacks follow one or two ordinary exchanges."""
    rng = scene.content.rng
    return [rng.randint(200, 3000) for _ in range(rng.choice((0, 0, 0, 0, 1, 2)))]


def _request_for(scene: Scene, uri: str, needed: str) -> Staged:
    site, session = _visit(scene)
    session.send(TO_SERVER, site.request(uri))
    page = scene.content.body("html", scene.content.rng.randint(200, 3000))
    session.send(TO_CLIENT, site.response("html", page))
    return _closed(scene, session, needed.encode())


def _closed(scene: Scene, session: TcpSession, needed: bytes) -> Staged:
    session.close()
    return Staged([session], _last(session.stream(scene.direction), needed))


def _last(stream: bytes, part: bytes) -> range:
    start = stream.rindex(part)
    return range(start, start + len(part))
