"""One page's connection.

The page answers each frame, and gets the next only then. So nothing queues up behind a slow page, and the
answers show that the page in control is alive.
"""

import json
import time
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby

import numpy as np
from pydantic import BaseModel, FiniteFloat, ValidationError
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.sync.server import ServerConnection

from rigloop.link.stream import Batch
from rigloop.live.bench import ATTENDED, FAILURES, Bench
from rigloop.live.logbook import reopen, stored_logs
from rigloop.live.orders import Desk
from rigloop.live.view import View
from rigloop.system import System
from rigloop_codegen.channels import names_of
from rigloop_codegen.errors import UserError

FRAME_S = 0.02


class Message(BaseModel):
    order: str
    arguments: dict[str, object] = {}
    held: dict[str, FiniteFloat] = {}


class Visit:
    def __init__(
        self,
        bench: Bench,
        given: Mapping[str, System],
        estimates: Mapping[str, str],
        connection: ServerConnection,
    ) -> None:
        self._bench = bench
        self._given = given
        self._connection = connection
        self._view = View(bench, given, estimates)

    def serve(self) -> None:
        self._bench.seat.take(self, if_empty=True)
        try:
            with self._bench.trace.stream.subscribe() as samples, suppress(ConnectionClosed):
                while True:
                    self._send(batches=_packed(samples.take()), state=self._view.changes(self))
                    self._listen(time.monotonic() + FRAME_S)
        except ValidationError:
            self._connection.close(CloseCode.INVALID_DATA)
        finally:
            self._bench.seat.leave(self)

    def _listen(self, due_s: float) -> None:
        """Until the page has answered, and the next frame is due."""
        while self._hear(None) != "seen":
            pass
        with suppress(TimeoutError):
            while (left_s := due_s - time.monotonic()) > 0:
                self._hear(left_s)

    def _hear(self, timeout_s: float | None) -> str:
        message = Message.model_validate_json(self._connection.recv(timeout_s))
        self._bench.seat.hear(self, message.held)
        try:
            self._act(message)
        except FAILURES as error:
            self._send(refusal=str(error))
        return message.order

    def _act(self, message: Message) -> None:
        bench = self._bench
        match message.order:
            case "seen" | "hold":
                pass
            case "stop":  # from any page, and ahead of any queue
                bench.seat.halt("Stopped.")
            case "take_control":
                if bench.mode in ATTENDED:
                    raise UserError("Another page is running the rig. Stop it first.")
                bench.seat.take(self)
            case "open_log":
                self._open_log(str(message.arguments.get("name")))
            case _ if bench.seat.pilot is self:
                desk = Desk(bench, self._given)
                bench.orders.put(partial(desk.carry_out, message.order, message.arguments))
            case _:
                raise UserError("This page only watches. Take control first.")

    def _open_log(self, name: str) -> None:
        if self._bench.mode in ATTENDED:  # reading a long one could keep the link waiting
            raise UserError("Stop the rig before you open a log.")
        logs = stored_logs(self._bench.rig.folder)
        if name not in logs:
            raise UserError(f"There is no log {name!r} any more.")
        samples, notes = reopen(logs[name])
        self._send(log={"name": name, "batches": _packed([samples]), "notes": notes})

    def _send(self, **parts: object) -> None:
        self._connection.send(json.dumps(parts))


def _packed(batches: Sequence[Batch]) -> list[dict[str, object]]:
    """Rows go as little-endian float64, which is quick to read and has NaN."""
    packed: list[dict[str, object]] = []
    for names, alike in groupby(batches, lambda batch: names_of(batch.channels)):
        rows = np.vstack([batch.rows for batch in alike]).astype("<f8")
        packed.append({"names": names, "rows": b64encode(rows.tobytes()).decode()})
    return packed
