"""A live bench in a thread of the test's process, so that a test can see the simulated truth."""

import json
import time
from base64 import b64decode
from contextlib import contextmanager
from threading import Thread
from urllib.parse import urlsplit

import numpy as np
from websockets.sync.client import connect

from rigloop.tasks.live import open_bench

PATIENCE_S = 120


@contextmanager
def served(rig, port="sim:native", **options):
    with open_bench(rig, port, **options) as (bench, url):
        thread = Thread(target=bench.serve)
        thread.start()
        try:
            yield bench, url
        finally:
            bench.is_closing = True
            thread.join()


def until(condition, step=lambda: time.sleep(0.01)):
    deadline_s = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline_s
        step()
    return result


def socket_url(url):
    parts = urlsplit(url)
    return f"ws://{parts.netloc}/socket?{parts.query}"


class Client:
    """Speaks as the page does, but only when the test says so."""

    def __init__(self, connection):
        self.connection = connection
        self.state = {}
        self.held = {}
        self.refusals = []
        self.batches = []
        self.log = None
        self._receive_frame()

    def order(self, order, /, **arguments):
        self.connection.send(json.dumps({"order": order, "arguments": arguments, "held": self.held}))

    def next_frame(self):
        self.order("seen")
        self._receive_frame()

    def until(self, condition):
        return until(condition, self.next_frame)

    def until_mode(self, mode):
        self.until(lambda: self.state["mode"] == mode)

    def refusal_of(self, order, /, **arguments):
        """The text with which the bench turns an order down."""

        def refused():
            return [each["text"] for each in self.state["journal"] if each["kind"] == "refused"]

        before = len(refused())
        self.refusals.clear()
        self.order(order, **arguments)
        return self.until(lambda: self.refusals or refused()[before:])[0]

    def column(self, name):
        return np.concatenate([[], *(batch[name] for batch in self.batches if name in batch)])

    def _receive_frame(self):
        while "state" not in (message := json.loads(self.connection.recv(PATIENCE_S))):
            self.refusals += [message["refusal"]] if "refusal" in message else []
            self.log = message.get("log", self.log)
        self.state |= message["state"]
        for batch in message["batches"]:
            rows = np.frombuffer(b64decode(batch["rows"])).reshape(-1, 1 + len(batch["names"]))
            self.batches.append(dict(zip(["time", *batch["names"]], rows.T, strict=True)))


@contextmanager
def client_of(url):
    with connect(socket_url(url), proxy=None, max_size=None) as connection:
        yield Client(connection)
