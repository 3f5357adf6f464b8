"""Sends a stream of samples by UDP, as PlotJuggler and Teleplot read it."""

import json
import math
import re
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from threading import Thread
from urllib.parse import urlsplit

from rigloop.link.stream import Batch, Stream, Subscription
from rigloop_codegen.errors import UserError

LOOPBACK = "127.0.0.1"
TIMESTAMP = "timestamp"  # the field that PlotJuggler can take its time from
TELEPLOT_POINTS = 32  # with a name and a unit, they fit the 1,432 bytes of an Ethernet datagram
TELEPLOT_SYNTAX = re.compile(r"^>|[,;:|§\r\n]")

Encoder = Callable[[Batch, float], Iterator[str]]  # given the Unix time of the run's start


def plotjuggler_datagrams(batch: Batch, began_s: float) -> Iterator[str]:
    """One JSON object a sample. JSON has no NaN, and PlotJuggler stops listening at a bad message."""
    names = [channel.name + "_" * (channel.name == TIMESTAMP) for channel in batch.channels]
    for time_s, *values in batch.rows.tolist():
        fields = {name: value for name, value in zip(names, values, strict=True) if math.isfinite(value)}
        yield json.dumps({TIMESTAMP: round(began_s + time_s, 6), **fields}, separators=(",", ":"))


def teleplot_datagrams(batch: Batch, began_s: float) -> Iterator[str]:
    """name:milliseconds:value;milliseconds:value§unit"""
    times_ms = (1e3 * (began_s + batch.rows[:, 0])).tolist()
    for channel, values in zip(batch.channels, batch.rows.T[1:].tolist(), strict=True):
        name = TELEPLOT_SYNTAX.sub("_", channel.name)
        unit = f"§{TELEPLOT_SYNTAX.sub('_', channel.unit)}" if channel.unit else ""
        pairs = zip(times_ms, values, strict=True)
        points = [f"{time_ms:.1f}:{value:.7g}" for time_ms, value in pairs if math.isfinite(value)]
        for first in range(0, len(points), TELEPLOT_POINTS):
            yield f"{name}:{';'.join(points[first : first + TELEPLOT_POINTS])}{unit}"


PLOTTERS: dict[str, tuple[Encoder, int]] = {  # with the port that each listens on
    "plotjuggler": (plotjuggler_datagrams, 9870),
    "teleplot": (teleplot_datagrams, 47269),
}


@dataclass(frozen=True)
class Destination:
    encode: Encoder
    address: tuple[str, int]

    @staticmethod
    def parse(text: str) -> "Destination":
        """From PLOTTER, PLOTTER://HOST, PLOTTER://:PORT or PLOTTER://HOST:PORT."""
        plotter, _, place = text.partition("://")
        try:
            encode, usual_port = PLOTTERS[plotter.lower()]
            parts = urlsplit(f"//{place}")
            port = parts.port or usual_port
        except (KeyError, ValueError) as error:
            raise UserError(
                f"A stream goes to {' or '.join(PLOTTERS)}, or to a place such as teleplot://HOST:PORT, not "
                f"to {text!r}."
            ) from error
        try:
            return Destination(encode, (socket.gethostbyname(parts.hostname or LOOPBACK), port))
        except (OSError, UnicodeError) as error:
            raise UserError(f"The stream's host {parts.hostname!r} has no IPv4 address: {error}.") from error


def destinations(stream: bool | str | Sequence[str]) -> list[Destination]:
    """True stands for every plotter, on this computer."""
    if isinstance(stream, bool):
        stream = list(PLOTTERS) if stream else []
    return [Destination.parse(text) for text in ([stream] if isinstance(stream, str) else stream)]


@contextmanager
def sending(stream: Stream, places: Sequence[Destination]) -> Iterator[None]:
    """From a thread of its own, so that the link never waits for the network."""
    subscription = stream.subscribe()
    sender = Thread(target=_send, args=(subscription, places), daemon=True)
    sender.start()
    try:
        yield
    finally:
        subscription.close()
        sender.join()


def _send(subscription: Subscription, places: Sequence[Destination]) -> None:
    began_s = time.time()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as line:
        while batches := subscription.take(None):
            for batch in batches:
                if batch.is_first:
                    began_s = time.time() - float(batch.rows[-1, 0])
                for place in places:
                    with suppress(OSError):  # a plotter that cannot be reached is no reason to end a run
                        for datagram in place.encode(batch, began_s):
                            line.sendto(datagram.encode(), place.address)
