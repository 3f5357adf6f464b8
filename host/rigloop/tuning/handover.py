"""Puts a new law in charge of a running rig, by its tunables, with no bump."""

import numpy as np

from rigloop.control.lqg.graph import Swappable
from rigloop.control.lqg.search import Found
from rigloop.tuning.session import Session
from rigloop_codegen.operations import Array

FOLLOWED_STEPS = 400  # of the log, at most, from which an observer's state is worked out


class Handover:
    def __init__(self, session: Session, firmware: Swappable) -> None:
        self._session = session
        self._firmware = firmware
        self._edition = 0

    def idle(self) -> None:
        self._write(self._firmware.idle)

    def install(self, found: Found, *, is_start: bool = False) -> None:
        """The law takes over where its observer would be by now, or else starts as at power-up."""
        session = self._session
        plant = found.law.plant
        stride = round(plant.model.dt_s / session.task.tick_s)
        session.advance(max(2 * stride - session.tick, 0))
        if is_start:
            z = plant.at_rest @ np.append((session.readings - plant.goal) / plant.tolerances, 1)
            drives = np.zeros(len(plant.low))
        else:
            steps = min(
                round(3 * found.settling_steps) + plant.taps, FOLLOWED_STEPS, session.tick // stride - 1
            )
            readings, commands = session.recent(max(steps, 1) * stride)
            commands = commands[len(commands) % stride :].reshape(-1, stride, commands.shape[1]).mean(axis=1)
            z = found.law.follow(readings[len(readings) % stride :: stride], commands)
            drives = plant.model.curve(commands[-plant.taps :] / plant.model.sizes).mean(axis=0)
        self._write(self._firmware.tunables(found.law, z, drives, session.readings))

    def _write(self, tunables: dict[str, Array]) -> None:
        self._edition += 1
        self._session.device.set_tunables(tunables | {"edition": self._edition})
