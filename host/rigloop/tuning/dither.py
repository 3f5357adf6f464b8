"""Random steps of the commands and of the set-points, which make a loop show its plant."""

from dataclasses import dataclass

import numpy as np

from rigloop.control.lqg.law import Plant
from rigloop.loop.task import Task, ranges
from rigloop.models.noise import noise_of
from rigloop.tuning.pulses import with_noise
from rigloop.tuning.session import Session
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Sizes:
    """Feedback cancels the slow part of what is added to a command, so the set-points move too."""

    most_command: float = 0.1  # share of the range
    least_command: float = 0.01
    tolerances: float = 5.0  # by which the commands' steps should move the outputs
    most_room: float = 0.12  # share of the way from the goal to a limit
    way: float = 0.12  # share of the way from the start
    steps_a_settling: float = 14.0
    blind_command: float = 0.04  # share of the range, where there is no model yet
    blind_ticks: int = 200
    blind_doublings: int = 6


SIZES = Sizes()
PATTERN_STEPS = 4096


class Dither:
    def __init__(
        self,
        session: Session,
        plant: Plant,
        settling_ticks: float,
        rng: np.random.Generator,
        share: float = 1.0,
    ) -> None:
        task = plant.task
        self._session = session
        self._task = task
        self._rng = rng
        self._goal = plant.goal
        self._steered = plant.steered
        self._aim_ticks = 0.6 * settling_ticks
        self._next_aim = session.tick + self._aim_ticks
        self._before = (session.tick, session.readings)
        self._noise = plant.noise * plant.tolerances
        self.reach = 0.0  # share of the way to a limit, where the rig is heading

        start = task.vector(task.start)
        self._homes = np.sort([start, plant.goal], axis=0)
        lookaheads = np.array([sensor.lookahead_s for sensor in task.sensors]) / task.tick_s
        rooms = np.abs(task.bounds - plant.goal).min(axis=0) / np.maximum(1, 2 * lookaheads / settling_ticks)
        wanted = np.maximum(SIZES.tolerances * plant.tolerances, 12 * self._noise)
        swings = np.minimum(
            np.maximum(wanted, SIZES.way * np.abs(plant.goal - start)), SIZES.most_room * rooms
        )
        self._swings = (
            share
            * swings
            * (np.abs(plant.goal - start) > plant.tolerances if len(plant.steered) > len(plant.low) else 1)
        )

        stride = round(plant.model.dt_s / task.tick_s)
        self._step_ticks = stride * max(round(settling_ticks / stride / SIZES.steps_a_settling), 1)
        gains = plant.gain_at(np.array([6 * stride / settling_ticks]))[0]
        low, high = ranges(task.actuators)
        shares = (swings / plant.tolerances).min() / gains * plant.model.sizes / (high - low)
        self.sizes = share * (high - low) * shares.clip(SIZES.least_command, SIZES.most_command)
        pattern = self.sizes * rng.choice([-1, 1], (PATTERN_STEPS, len(low)))
        session.play(pattern, self._step_ticks)

    def follow(self) -> None:
        session = self._session
        task = self._task
        tick, readings = self._before
        if session.tick - tick >= self._step_ticks:
            change = session.readings - readings
            change = np.sign(change) * np.maximum(np.abs(change) - 4 * self._noise, 0)
            heading = session.readings + change * (self._step_ticks / (session.tick - tick))
            self.reach = float(
                np.max((heading - self._homes) / (task.bounds - self._homes + [[-1e-12], [1e-12]]))
            )
            self._before = (session.tick, session.readings)
        if session.tick >= self._next_aim:
            self._next_aim = session.tick + self._aim_ticks * self._rng.uniform(0.5, 1.5)
            aims: Array = self._goal + self._swings * self._rng.choice([-1, 1], len(self._goal))
            session.aim(dict(zip(task.names, aims.tolist(), strict=True)))


def excite_blindly(session: Session, rng: np.random.Generator) -> tuple[Task, float]:
    """Under a user's controller, in ever longer steps until the rig has long been about its goal.

    Gives the task with the sensors' noise, and a time scale in ticks.
    """
    task = session.task
    low, high = ranges(task.actuators)
    session.start()
    for doubling in range(SIZES.blind_doublings):
        ticks = SIZES.blind_ticks * 2**doubling
        pattern = SIZES.blind_command * (high - low) * rng.choice([-1, 1], (PATTERN_STEPS, len(low)))
        session.play(pattern, ticks // 50)
        session.advance(ticks)
        readings = session.recent(ticks)[0]
        errors = [task.error(name, readings[:, task.names.index(name)]) for name in task.goal]
        if doubling and all(abs(each.mean()) < each.std() and np.ptp(each) > 0 for each in errors):
            break
    return with_noise(task, noise_of(readings)), ticks / 20
