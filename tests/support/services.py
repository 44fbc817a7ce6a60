"""HTTP, TLS and DNS servers on a mirror's server, and their clients. All content is inert."""

import gzip
import http.client
import random
import select
import socket
import socketserver
import ssl
import struct
import subprocess
import threading
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler

from scap_traces import crafted

from .accounts import PATIENCE
from .traffic import KIB, MIB

SERVER_NAME = "www.example.test"
BULK_PORT = crafted.SERVER.port  # which the rules that are slow on purpose watch
TYPE_A, TYPE_TXT = 1, 16
LARGEST_BODY = 32 * MIB

# A whole window, cut into segments, must fit the 256 frames of a veth's receive ring.
SOCKET_BUFFER = 64 * KIB


def content(size):
    assert size <= LARGEST_BODY
    return b"IN-THE-BODY" + random.Random(size).randbytes(size - 11)


@cache
def compressible():
    """It inflates a thousandfold, as a log file or an empty disk image does."""
    return gzip.compress(b"UNZIPPED".ljust(LARGEST_BODY, b"."))


class Web(BaseHTTPRequestHandler):
    """Serves /plain/SIZE, /gzip/SIZE, /chunked/SIZE and /compressible, and takes any upload."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        form, _, size = self.path[1:].partition("/")
        body = compressible() if form == "compressible" else content(int(size))
        self.send_response(200)
        if form == "gzip":
            body = gzip.compress(body)
        if form in ("gzip", "compressible"):
            self.send_header("Content-Encoding", "gzip")
        if form == "chunked":
            chunks = [body[at : at + 9000] for at in range(0, len(body), 9000)]
            body = b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in [*chunks, b""])
            self.send_header("Transfer-Encoding", "chunked")
        else:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


class Names(socketserver.BaseRequestHandler):
    """Answers with one address, or with enough text to take three IP fragments."""

    def handle(self):
        query, link = self.request
        kind = int.from_bytes(query[-4:-2])
        data = socket.inet_aton("198.18.0.2") if kind == TYPE_A else 14 * (b"\xff" + 255 * b".")
        header = query[:2] + struct.pack("!5H", 0x8180, 1, 1, 0, 0)
        answer = struct.pack("!HHHIH", 0xC00C, kind, 1, 60, len(data)) + data
        link.sendto(header + query[12:] + answer, self.client_address)


class TcpServer(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6  # which takes IPv4 too
    daemon_threads = True

    def server_bind(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SOCKET_BUFFER)
        super().server_bind()


class UdpServer(socketserver.UDPServer):
    address_family = socket.AF_INET6


def make_certificate(directory):
    certificate, key = directory / "server.crt", directory / "server.key"
    request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-days", "1"]
    request += ["-subj", f"/CN={SERVER_NAME}", "-out", certificate, "-keyout", key]
    subprocess.run(request, check=True, capture_output=True)
    return certificate, key


class Services:
    """A context manager that runs the servers. Its methods are the clients."""

    def __init__(self, mirror, directory):
        self.mirror = mirror
        self.certificate, self.key = make_certificate(directory)
        self._cleanup = ExitStack()

    def __enter__(self):
        with self.mirror.on_one_core():
            self.mirror.server.call(self._start)
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def _start(self):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.certificate, self.key)
        secure = TcpServer(("::", 443), Web)
        secure.socket = tls.wrap_socket(secure.socket, server_side=True)
        for server in (TcpServer(("::", 80), Web), secure, UdpServer(("::", 53), Names)):
            self._cleanup.enter_context(server)
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            self._cleanup.callback(server.shutdown)
        self._bulk = self._cleanup.enter_context(TcpServer(("::", BULK_PORT), None))

    def _connect(self, address, port, kind=socket.SOCK_STREAM):
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        link = self.mirror.client.call(lambda: socket.socket(family, kind))
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SOCKET_BUFFER)
        link.settimeout(PATIENCE)
        link.connect((address, port))
        return link

    def browser(self, address, tls_version=None):
        """One connection, which is kept alive until the context ends."""
        browser = Browser(SERVER_NAME)
        browser.sock = self._connect(address, 443 if tls_version else 80)
        if tls_version:
            tls = ssl.create_default_context(cafile=self.certificate)
            tls.maximum_version = tls_version
            browser.sock = tls.wrap_socket(browser.sock, server_hostname=SERVER_NAME)
        return closing(browser)

    @contextmanager
    def resolver(self, address):
        """All of its queries are one flow."""
        with self._connect(address, 53, socket.SOCK_DGRAM) as link:
            yield Resolver(link)

    @contextmanager
    def both_ends(self, address):
        """The client's and the server's socket of one connection, for transfer()."""
        with self._connect(address, BULK_PORT) as client, self._bulk.get_request()[0] as server:
            server.settimeout(PATIENCE)
            yield client, server


class Resolver:
    def __init__(self, link):
        self.link = link

    def look_up(self, name, kind=TYPE_A):
        labels = b"".join(bytes([len(label)]) + label for label in name.encode().split(b"."))
        header = struct.pack("!6H", 7, 0x0100, 1, 0, 0, 0)
        self.link.send(header + labels + struct.pack("!BHH", 0, kind, 1))
        return self.link.recv(8 * KIB)


class Browser(http.client.HTTPConnection):
    auto_open = False  # it would look the name up, and from the test's own namespace

    def download(self, form, size):
        self.request("GET", f"/{form}/{size}")
        body = self.getresponse().read()
        assert (gzip.decompress(body) if form == "gzip" else body) == content(size)

    def download_compressible(self):
        self.request("GET", "/compressible")
        assert self.getresponse().read() == compressible()

    def upload(self, size):
        self.request("POST", "/upload", content(size))
        response = self.getresponse()
        assert (response.status, response.read()) == (204, b"")


def transfer(sender, receiver, data):
    """Returns once all of it has arrived."""
    unsent, missing = memoryview(data), len(data)
    while missing:
        readable, writable, _ = select.select([receiver], [sender] * bool(unsent), [], PATIENCE)
        assert readable or writable
        if writable:
            unsent = unsent[sender.send(unsent) :]
        if readable:
            arrived = len(receiver.recv(missing))
            assert arrived, "the connection has ended"
            missing -= arrived
