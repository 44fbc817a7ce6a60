"""The delivery of one mail over SMTP."""

from ..content import Content
from ..sessions import TO_CLIENT, TO_SERVER, TcpSession

PORT = 25


def deliver(
    session: TcpSession, content: Content, text: bytes, *, attachment: bytes = b"", user: str = ""
) -> None:
    """From the greeting to QUIT. `attachment` is already in base64; `user` is the recipient."""
    origin, domain = content.domain(), content.domain()
    sender, recipient = f"{content.word()}@{origin}", f"{user or content.word()}@{domain}"
    headers = (
        f"From: <{sender}>\r\nTo: <{content.word()}@{domain}>\r\n"
        f"Subject: {content.sentence()}\r\nDate: Tue, 14 Nov 2023 22:13:20 +0000\r\n"
        f"Message-ID: <{content.token(12)}@{origin}>\r\nMIME-Version: 1.0\r\n"
    )
    # A line that starts with a dot needs a second one, or it could end the mail.
    mail = (headers.encode() + _entity(content, text, attachment)).replace(b"\n.", b"\n..")
    session.send(TO_CLIENT, f"220 {domain} ESMTP ready\r\n".encode())
    for command, reply in (
        (f"EHLO {origin}".encode(), f"250-{domain}\r\n250-SIZE 52428800\r\n250 8BITMIME"),
        (f"MAIL FROM:<{sender}>".encode(), "250 2.1.0 Ok"),
        (f"RCPT TO:<{recipient}>".encode(), "250 2.1.5 Ok"),
        (b"DATA", "354 End data with <CR><LF>.<CR><LF>"),
        (mail + b".", f"250 2.0.0 Ok: queued as {content.token(5)}"),
        (b"QUIT", "221 2.0.0 Bye"),
    ):
        session.send(TO_SERVER, command + b"\r\n")
        session.send(TO_CLIENT, reply.encode() + b"\r\n")


def _entity(content: Content, text: bytes, attachment: bytes) -> bytes:
    plain = b"Content-Type: text/plain; charset=us-ascii\r\n\r\n%b\r\n" % text.rstrip()
    if not attachment:
        return plain
    boundary = content.token(12)
    opening = f'Content-Type: multipart/mixed; boundary="{boundary}"\r\n\r\n--{boundary}\r\n'
    middle = (
        f"--{boundary}\r\nContent-Type: application/octet-stream\r\n"
        f'Content-Disposition: attachment; filename="{content.word()}.dat"\r\n'
        "Content-Transfer-Encoding: base64\r\n\r\n"
    )
    return opening.encode() + plain + middle.encode() + attachment + f"--{boundary}--\r\n".encode()
