"""Feeds that never end: pipes, followed files, sockets, MQTT and serial ports, as whole lines."""

from streamfit.errors import UsageError
from streamfit.sources.live.address import Address
from streamfit.sources.live.follow import FollowedFile
from streamfit.sources.live.hub import Hub, Source
from streamfit.sources.live.listeners import DatagramListener, StreamListener
from streamfit.sources.live.streams import Dialled, Pipe, is_pipe


def source(name: str, hub: Hub) -> Source:
    """Something to read or connect to. Nothing is opened before `start`."""
    if "://" not in name:
        return Pipe(name, hub) if is_pipe(name) else FollowedFile(name, hub)
    address = Address.parse(name)
    if address.scheme in ("tcp", "unix", "serial"):
        return Dialled(address, hub)
    if address.scheme in ("mqtt", "mqtts"):
        from streamfit.sources.live.mqtt import Subscription

        return Subscription(address, hub)
    if address.scheme == "udp":
        raise UsageError(f"UDP is received, not connected to: use --listen {address.name}")
    raise UsageError(
        f"cannot watch {address.name}: a source is -, a file, tcp://, unix://, mqtt://, mqtts:// or serial://"
    )


def listener(url: str, hub: Hub) -> Source:
    address = Address.parse(url)
    if address.scheme in ("tcp", "unix"):
        return StreamListener(address, hub)
    if address.scheme == "udp":
        return DatagramListener(address, hub)
    raise UsageError(f"cannot listen on {address.name}: --listen takes tcp://, udp:// and unix://")
