"""Feeds that never end: pipes, followed files, sockets, HTTP posts, MQTT and serial ports, as whole lines."""

from streamfit.errors import UsageError
from streamfit.paths import local
from streamfit.sources.live.address import Address
from streamfit.sources.live.devices import Pipe, SerialPort, is_pipe
from streamfit.sources.live.follow import FollowedFile
from streamfit.sources.live.hub import Hub, Source
from streamfit.sources.live.listeners import DatagramListener, StreamListener
from streamfit.sources.live.streams import Client


def source(name: str, hub: Hub) -> Source:
    """Something to read or connect to. Nothing is opened before `start`."""
    if "://" not in name or name.lower().startswith("file://"):
        path = local(name)
        return Pipe(path, hub) if is_pipe(path) else FollowedFile(path, hub)
    address = Address.parse(name)
    if address.scheme in ("tcp", "unix"):
        return Client(address, hub)
    if address.scheme == "serial":
        return SerialPort(address, hub)
    if address.scheme in ("mqtt", "mqtts"):
        from streamfit.sources.live.mqtt import Subscription

        return Subscription(address, hub)
    if address.scheme in ("udp", "http"):
        raise UsageError(
            f"{address.scheme.upper()} is received, not connected to: use --listen {address.name}"
        )
    raise UsageError(
        f"cannot watch {address.name}: a source is -, a file, tcp://, unix://, mqtt://, mqtts:// or serial://"
    )


def listener(url: str, hub: Hub) -> Source:
    address = Address.parse(url)
    if address.scheme in ("tcp", "unix"):
        return StreamListener(address, hub)
    if address.scheme == "udp":
        return DatagramListener(address, hub)
    if address.scheme == "http":
        from streamfit.sources.live.posts import PostListener

        return PostListener(address, hub)
    raise UsageError(f"cannot listen on {address.name}: --listen takes tcp://, udp://, unix:// and http://")
