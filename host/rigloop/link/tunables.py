"""Changes a controller's tunables over the link."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from rigloop.link.agent import Agent, FirmwareError
from rigloop.link.framing import crc16
from rigloop.rig.fingerprints import controller_hash
from rigloop.system import System
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.graph import flat_values, spans
from rigloop_codegen.operations import Array
from rigloop_proto import messages

EEPROM_BYTE_S = 0.004
FLOAT32_MAX = float(np.finfo(np.float32).max)


class Tunables:
    def __init__(self, agent: Agent, controller: System, structure_hash: int) -> None:
        self._agent, self._structure_hash = agent, structure_hash
        self._spans = spans(controller.graph.tunables)
        self._size = 4 * flat_values(controller.graph.tunables).size
        self._staged = b""  # what the device's staging area is believed to hold
        self._wanted = b""  # the values last written
        self._aside: dict[str, Array] = {}
        self._greetings = -1  # the device's boot for which `_staged` are also the live values

    def read(self) -> dict[str, Array]:
        values = np.frombuffer(self._agent.read(messages.REGION_TUNABLES, self._size), "<f4")
        return {name: values[span].astype(np.float64) for name, span in self._spans.items()}

    def __repr__(self) -> str:
        """It asks nothing of the device, which may be closed."""
        sizes = ", ".join(f"{name}[{span.stop - span.start}]" for name, span in self._spans.items())
        return f"<tunables: {sizes or 'none'}; read() gives their values>"

    def write(self, given: System | Mapping[str, ArrayLike]) -> int:
        """All change between two ticks, or none does. Gives the first tick that has the new values."""
        if isinstance(given, System):
            if controller_hash(given.graph, given.inputs, given.outputs, given.dt_s) != self._structure_hash:
                raise FirmwareError(
                    "The controller differs from the one in the firmware by more than its tunables. "
                    "Put it there with `rigloop flash RIG --controller FILE`."
                )
            given = {node.name: node.data for node in given.graph.tunables}
        with self._agent.lock:
            data = self._merged(given)
            return self._commit(data) if data else self._agent.tick

    def restore(self) -> None:
        """A reset brings back the values that were flashed or saved. This writes the last ones again."""
        if self._wanted and self._greetings != self._agent.greetings:
            self._commit(self._wanted)

    def set_aside(self) -> None:
        """Keeps the present values, before a run's plan takes their place."""
        self._aside = self.read()

    def put_back(self, changed: Mapping[str, Array], *, is_linked: bool = True) -> None:
        """Any that were set aside, but for those `changed`. With no link they wait for the next call."""
        if self._aside:
            self._aside |= changed
            if is_linked:
                self.write(self._aside)
                self._aside = {}

    def _commit(self, data: bytes) -> int:
        self._greetings = -1
        for known in (self._staged, b""):  # a cut upload or a reset leaves the staging area unknown
            self._agent.write(messages.REGION_TUNABLES, data, known)
            reply = self._agent.call(commit={"checksum": crc16(data)})
            if reply.result == messages.RESULT_OK:
                self._staged, self._wanted, self._greetings = data, data, self._agent.greetings
                return reply.tick
        raise FirmwareError("The tunables did not arrive whole, and the device kept the old ones.")

    def save(self) -> None:
        """Into EEPROM, from where this build of the controller takes them at every start-up."""
        result = self._agent.call(save=messages.Save(), takes_s=0.5 + EEPROM_BYTE_S * self._size).result
        if result == messages.RESULT_WRONG_STATE:
            raise UserError("Tunables cannot be saved during a run. Stop it first.")
        if result != messages.RESULT_OK:
            raise UserError(
                f"The board has no EEPROM that holds {self._size} bytes of tunables. Flash them instead."
            )

    def _merged(self, given: Mapping[str, ArrayLike]) -> bytes:
        if self._greetings != self._agent.greetings:
            self._staged = b""
        is_whole = given.keys() >= self._spans.keys()
        live = (
            bytes(self._size)
            if is_whole
            else self._staged or self._agent.read(messages.REGION_TUNABLES, self._size)
        )
        values = np.frombuffer(live, "<f4").copy()
        for name, value in given.items():
            if name not in self._spans:
                raise UserError(f"The controller has no tunable {name!r}. {suggest(name, self._spans)}")
            new, old = np.ravel(np.asarray(value, dtype=np.float64)), values[self._spans[name]]
            if new.size != old.size or not (np.abs(new) <= FLOAT32_MAX).all():
                raise UserError(f"The tunable {name} takes {old.size} finite numbers.")
            old[:] = new
        return values.tobytes()
