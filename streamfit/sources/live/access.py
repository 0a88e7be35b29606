"""Who may read: on loopback, requests that name this machine; anywhere else, holders of the token."""

import hmac
import ipaddress
import os
import re
import secrets
import socket
from dataclasses import dataclass, field

from streamfit.errors import FileError, UsageError

TOKEN_VARIABLE = "STREAMFIT_HTTP_TOKEN"
SHORTEST_TOKEN = 16

_HOST = r"(?:\[(?P<v6>[^\]]+)\]|(?P<host>[^:/@\[\]]*))"
_ADDRESS = re.compile(rf"(?:http://)?(?:{_HOST}:)?(?P<port>[0-9]{{1,5}})/?", re.IGNORECASE)
_HOST_HEADER = re.compile(rf"{_HOST}(?::[0-9]*)?")


def parse_address(address: str) -> tuple[str, int]:
    parts = _ADDRESS.fullmatch(address.strip())
    if not parts or int(parts["port"]) > 65535:
        raise UsageError(f"--http takes PORT or HOST:PORT, such as 8000 or [::1]:8000, not {address!r}")
    return parts["v6"] or parts["host"] or "127.0.0.1", int(parts["port"])


def bind(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, where = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(where, family=family)
    except (OSError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise FileError(f"cannot serve on port {port} of {host}: {reason}") from None


@dataclass(frozen=True)
class Access:
    name: str
    """The host as the user gave it."""
    ip: str
    """The address that it was bound to."""
    token: str = field(repr=False)
    is_generated: bool

    @classmethod
    def of(cls, name: str, ip: str) -> "Access":
        token = os.environ.get(TOKEN_VARIABLE, "").strip()
        if token and not re.fullmatch(rf"[A-Za-z0-9._~+/=-]{{{SHORTEST_TOKEN},}}", token):
            raise UsageError(
                f"{TOKEN_VARIABLE} needs at least {SHORTEST_TOKEN} characters: letters, digits or ._~+/=-"
            )
        is_generated = not token and not _is_loopback(ip)
        return cls(name.lower(), ip, secrets.token_urlsafe(24) if is_generated else token, is_generated)

    def url(self, port: int) -> str:
        """A token from the environment is left out, since this line often ends in a log."""
        host = f"[{self.ip}]" if ":" in self.ip else self.ip
        return f"http://{host}:{port}" + f"/?token={self.token}" * self.is_generated

    def knows_host(self, header: str) -> bool:
        """Another site can point its own name at loopback, but the browser then sends that name.

        Any port will do, so that a tunnel works.
        """
        if self.token:  # which that site cannot know, while a proxy may pass on any name
            return True
        parts = _HOST_HEADER.fullmatch(header.lower())
        host = parts["v6"] or parts["host"] if parts else ""
        return host in ("localhost", self.name) or _is_loopback(host)

    def admits(self, authorization: str, from_url: str) -> bool:
        scheme, _, bearer = authorization.partition(" ")
        # A + pasted into a URL arrives as a space.
        offered = bearer.strip() if scheme.lower() == "bearer" else from_url.replace(" ", "+")
        return not self.token or (offered.isascii() and hmac.compare_digest(offered, self.token))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
