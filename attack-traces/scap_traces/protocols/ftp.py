"""An FTP control connection."""

from ..content import Content
from ..sessions import TO_CLIENT, TO_SERVER, TcpSession

PORT = 21


def browse(session: TcpSession, content: Content, directory: str) -> None:
    """Log in, change directory and leave."""
    session.send(TO_CLIENT, f"220 {content.domain()} FTP server ready\r\n".encode())
    for command, reply in (
        (f"USER {content.word()}", "331 Please specify the password."),
        (f"PASS {content.token(6)}", "230 Login successful."),
        (f"CWD {directory}", "250 Directory successfully changed."),
        ("QUIT", "221 Goodbye."),
    ):
        session.send(TO_SERVER, f"{command}\r\n".encode())
        session.send(TO_CLIENT, f"{reply}\r\n".encode())
