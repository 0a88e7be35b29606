"""URLs of live sources. `urllib` will not do: in an MQTT topic, `#` is a wildcard."""

import re
import socket
from dataclasses import dataclass, field
from urllib.parse import unquote

from streamfit.errors import UsageError

_NETWORK = re.compile(
    r"(?:(?P<user>[^/:]*)(?::(?P<password>[^/]*))?@)?"
    r"(?P<host>\[[^\]/]+\]|[^:/@]*)(?::(?P<port>[0-9]{1,5}))?(?:/(?P<path>.*))?"
)
_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883, "http": 8086}


@dataclass(frozen=True)
class Address:
    name: str
    """The URL without its credentials: the only form that is shown or saved."""
    scheme: str
    host: str = ""
    port: int = 0
    path: str = ""
    user: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, url: str) -> "Address":
        scheme, found, rest = url.partition("://")
        if not found:
            raise UsageError(f"{url.rpartition('@')[2]} is not a URL such as tcp://:9000")
        scheme = scheme.lower()
        if scheme == "unix" and not hasattr(socket, "AF_UNIX"):
            raise UsageError("this system has no Unix sockets: use tcp://")
        if scheme in ("unix", "serial"):
            if not rest:
                raise UsageError(
                    f"{url} needs a path, as in unix:///run/feed, serial:///dev/ttyUSB0 or serial://COM3"
                )
            return cls(url, scheme, path=rest)
        name = f"{scheme}://{rest.rpartition('@')[2]}"
        if scheme.startswith("http"):
            name = name.partition("?")[0]
        parts = _NETWORK.fullmatch(rest)
        # An @ after a / may be the end of a password, whose first part must not be taken for a host.
        if not parts or int(parts["port"] or 0) > 65535 or "@" in (parts["path"] or ""):
            hint = "; write a / in a password as %2F, and an @ in a topic as %40" if "@" in rest else ""
            raise UsageError(f"{name} does not have the form {scheme}://HOST:PORT{hint}")
        if scheme in ("tcp", "udp") and not parts["port"]:
            raise UsageError(f"{name} needs a port, as in {scheme}://{parts['host']}:9000")
        return cls(
            name,
            scheme,
            parts["host"].strip("[]") or "127.0.0.1",
            int(parts["port"] or _DEFAULT_PORTS.get(scheme, 0)),
            (parts["path"] or "").replace("%40", "@"),
            parts["user"] and unquote(parts["user"]),
            parts["password"] and unquote(parts["password"]),
        )
