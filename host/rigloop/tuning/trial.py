"""The verdict: a controller takes the rig from its start to its goal, and holds it there against a load."""

from dataclasses import asdict, dataclass

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from rigloop.control.lqg.search import load_on
from rigloop.loop.envelope import judge_run
from rigloop.loop.task import ranges
from rigloop.models.noise import noise_of
from rigloop.tuning.session import LimitError, Session
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Rules:
    """Times are in units of the settling time that the design expects."""

    load: float = 0.08  # share of each actuator's range
    hold: float = 1.0  # for which the goal must then be kept, or as long as it took to reach
    patience: float = 4.0
    least_hold_ticks: int = 30
    most_chatter: float = 0.08  # deviation of a command at the goal, as a share of its range
    noise_share: float = 0.12  # of a tolerance, down to which the readings' noise is averaged
    growth: float = 1.5  # of a swing within the tolerance, from one half of the hold to the other


RULES = Rules()


@dataclass(frozen=True)
class Trial:
    """What was measured on the rig. A time is None where the goal was not reached and kept."""

    start: dict[str, float]
    settling_s: float | None = None
    recovery_s: float | None = None
    chatter: float | None = None
    fault: str = ""  # why it failed

    @property
    def passed(self) -> bool:
        return not self.fault

    @property
    def longest_s(self) -> float:
        return max(self.settling_s or 0, self.recovery_s or 0) if self.passed else np.inf

    def as_dict(self) -> dict[str, object]:
        return {"passed": self.passed, **asdict(self)}

    def __str__(self) -> str:
        start = ", ".join(f"{name} = {value:.4g}" for name, value in self.start.items())
        if self.fault:
            return f"From {start}, {self.fault}."
        return (
            f"From {start} it settled in {self.settling_s:.3g} s, and after a load of {RULES.load:.0%} of "
            f"the range in {self.recovery_s:.3g} s. Its commands then varied by {self.chatter:.1%} of their "
            "range."
        )


def try_out(session: Session, expected_ticks: float) -> Trial:
    """The controller has just been started, with the rig at its start."""
    task = session.task
    session.quieten()
    start = {}
    times_s: list[float | None] = [None, None]
    chatter = 0.0
    began = session.tick
    try:
        session.advance(1)
        start = {name: float(session.readings[task.names.index(name)]) for name in task.goal}
        for k, when in enumerate(("", " after a load")):
            phase = _Phase(session, expected_ticks)
            if fault := phase.run():
                return Trial(start, times_s[0], fault=fault + when)
            times_s[k] = phase.settled_ticks * task.tick_s
            if not k and (fault := _breach(session, session.tick - began)):  # a load may leave no way
                return Trial(start, times_s[0], fault=fault)
            chatter = max(chatter, phase.chatter)
            session.add(load_on(phase.holding, task.actuators, RULES.load))
    except LimitError as limit:
        return Trial(start, times_s[0], fault=f"{limit} reached its limit")
    finally:
        session.quieten()
    return Trial(start, times_s[0], times_s[1], chatter)


def _breach(session: Session, ticks: int) -> str:
    """Which constraint or rate limit of `[design]` the last ticks broke, if any."""
    task = session.task
    log = session.logs[-1].take(slice(-ticks, None))
    step_s = (session.device.controller and session.device.controller.dt_s) or task.tick_s
    return judge_run(task, {"time": log.time_s, **log.channels}, {}, step_s, np.inf)[0]


class _Phase:
    def __init__(self, session: Session, expected_ticks: float) -> None:
        self._session = session
        self._expected = expected_ticks
        self.settled_ticks = 0
        self.chatter = 0.0
        self.holding = session.commands

    def run(self) -> str:
        """Why the goal was not reached and kept, or ""."""
        session = self._session
        task = session.task
        began = session.tick
        patience = RULES.patience * self._expected + RULES.least_hold_ticks
        while True:
            session.advance(max(self._expected / 5, 8))
            readings, commands = session.recent(session.tick - began)
            errors = self._errors(readings)
            self.settled_ticks = int(np.flatnonzero(np.append(True, (errors > 1).any(axis=1)))[-1])
            hold = round(max(RULES.hold * self._expected, 0.7 * self.settled_ticks, RULES.least_hold_ticks))
            low, high = ranges(task.actuators)
            last = commands[-(hold // 2) :]
            self.holding = last.mean(axis=0)
            self.chatter = float((last.std(axis=0) / (high - low)).max())
            is_held = len(errors) - self.settled_ticks >= hold
            earlier, later = (half.max(initial=0) for half in np.array_split(errors[-hold:], 2))
            is_growing = later > max(RULES.growth * earlier, 0.6)
            if is_held and self.chatter <= RULES.most_chatter and not is_growing:
                return ""
            if self.settled_ticks > patience or len(errors) > patience + hold:
                break
        if is_held:
            return f"the commands kept swinging, by {self.chatter:.0%} of their range"
        worst = int(errors[-hold:].max(axis=0).argmax())
        name = list(task.goal)[worst]
        off = errors[-hold:, worst].max() * task.tolerance(name)
        return f"{name} was still off by up to {off:.3g}, where {task.tolerance(name):.3g} is allowed"

    def _errors(self, readings: Array) -> Array:
        """[row, goal], in tolerances. Lone glitches and the sensors' noise are not the rig's motion."""
        task = self._session.task
        columns = []
        for name in task.goal:
            errors = task.error(name, readings[:, task.names.index(name)]) / task.tolerance(name)
            noise = float(noise_of(errors[:, None])[0]) if len(errors) > 4 else 0.0
            width = int(np.clip((noise / RULES.noise_share) ** 2, 1, max(self._expected / 8, 1)))
            columns.append(np.abs(uniform_filter1d(median_filter(errors, 3, mode="mirror"), width)))
        return np.column_stack(columns)
