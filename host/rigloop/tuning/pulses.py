"""First contact: pulses that grow until the rig answers, which show its noise and its time scale."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from rigloop.loop.task import Task, ranges
from rigloop.models.noise import noise_of
from rigloop.tuning.hover import Hover
from rigloop.tuning.session import Session
from rigloop_codegen.errors import CheckError
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Growth:
    """Heights are shares of an actuator's reach. Room is a sensor's way to its nearer limit."""

    rest_ticks: int = 20
    first_ticks: int = 2
    first_height: float = 0.12
    longer: float = 1.5
    higher: float = 1.4
    largest_rise: float = 0.17
    enough_room: float = 0.1
    enough_way: float = 0.5  # of the way to the goal
    enough_tolerances: float = 10.0
    noise_widths: float = 15.0
    too_near: float = 0.45  # of the room, where a sensor is heading
    most_waits: int = 8  # of half a pulse each, for the answer to the last one to peak
    hovering: float = 4.0  # pulses' lengths
    blind_s: float = 4.0
    longest_s: float = 20.0  # or
    longest_ticks: int = 120  # whichever is more, of a pulse at full height


GROWTH = Growth()


@dataclass(frozen=True)
class Contact:
    noise: list[float]  # each sensor's deviation
    ticks: int  # of the longest pulse that was needed


def with_noise(task: Task, deviations: Iterable[float]) -> Task:
    """`deviations` are of the readings, and so include their rounding."""
    pairs = zip(task.sensors, deviations, strict=True)
    return replace(task, sensors=tuple(replace(s, noise=s.noise_within(d)) for s, d in pairs))


class Pulser:
    """It keeps its place, so that after a stop at a limit it can go on."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._noise: Array | None = None
        self._answered = 0  # actuators
        self._longest = 0
        self._ticks = float(GROWTH.first_ticks)
        self._height = GROWTH.first_height
        self._is_under_way = False

    def contact(self, session: Session) -> Contact:
        if self._noise is None:
            session.advance(GROWTH.rest_ticks)
            measured = noise_of(session.recent(GROWTH.rest_ticks)[0])
            self._noise = np.maximum(measured, [sensor.deviation for sensor in self._task.sensors])
        if self._is_under_way:  # a limit was the answer
            self._note_answer()
        while self._answered < len(self._task.actuators):
            self._is_under_way = True
            self._pulse_until_answered(session, _Watch(session, self._noise))
            self._note_answer()
        return Contact(self._noise.tolist(), self._longest)

    @property
    def _reach(self) -> tuple[float, bool]:
        """The largest pulse of the present actuator, and whether it can be followed by its opposite."""
        low, high = (ends[self._answered] for ends in ranges(self._task.actuators))
        return (min(high, -low), True) if low < 0 < high else (max(low, high, key=abs), False)

    def _note_answer(self) -> None:
        self._answered += 1
        self._longest = max(self._longest, round(self._ticks))
        self._ticks = max(self._ticks / GROWTH.longer**3, GROWTH.first_ticks)
        self._height = max(self._height / GROWTH.higher**3, GROWTH.first_height)
        self._is_under_way = False

    def _pulse_until_answered(self, session: Session, watch: "_Watch") -> None:
        task = self._task
        reach, is_two_way = self._reach
        longest = max(GROWTH.longest_ticks, GROWTH.longest_s / task.tick_s)
        way = 1
        while True:
            ticks = round(self._ticks)
            before = watch.progress
            level = way * self._height * reach * np.eye(len(task.actuators))[self._answered]
            if is_two_way:
                was_cut = _doublet(session, watch, level, ticks)
            else:
                may_lift = len(level) == 1 and ticks >= watch.lookahead_ticks
                was_cut = _hump(session, watch, level, ticks, 1 if may_lift else np.inf)
                if may_lift and watch.progress > 1:
                    session.watch = Hover(session, level, watch.origin, ticks)
                    session.advance(GROWTH.hovering * ticks)
                    return
            if watch.progress > 1 or (was_cut and watch.has_answer):
                break
            has_stalled = watch.has_answer and watch.progress < 1.05 * before
            if self._height == 1 and (ticks > longest or has_stalled or watch.is_blind):
                if watch.has_answer:
                    break
                name = task.actuators[self._answered].name
                raise CheckError(
                    f"{name} does not move {' or '.join(task.goal)}, even at full drive. Check its supply "
                    "and wires, and the sensors' plugs."
                )
            pace = 0.5 if watch.progress > 0.4 else 1
            self._ticks *= GROWTH.longer**pace
            self._height = (
                self._height / GROWTH.higher
                if was_cut
                else min(self._height * GROWTH.higher**pace, self._height + GROWTH.largest_rise, 1)
            )
            way = -way if is_two_way else 1
        if is_two_way and watch.progress < 2:  # the mirror image takes an integrating rig back
            _doublet(session, watch, -level, ticks)
        for _ in range(GROWTH.most_waits):
            before = watch.progress
            if session.advance(max(ticks // 2, 3), watch.look) or watch.progress < 1.05 * before:
                break


def _doublet(session: Session, watch: "_Watch", level: Array, ticks: int) -> bool:
    """A pulse, its opposite and a pause. Gives whether the rig went too far."""
    began = session.tick
    session.add(level)
    was_cut = session.advance(ticks, watch.look)
    session.add(-level)
    session.advance(session.tick - began)
    session.quieten()
    return session.advance(ticks / 2, watch.look) or was_cut


def _hump(session: Session, watch: "_Watch", level: Array, ticks: int, lifted: float) -> bool:
    """A pulse that fades, since a sudden drop can look like a run towards a limit.

    It ends at once when the progress passes `lifted`.
    """
    session.add(level)
    was_cut = session.advance(ticks, lambda: watch.look() or watch.progress > lifted)
    shares = [0.5, 0.25, 0] if watch.has_answer else [0.5]
    step_ticks = ticks / 3
    if watch.has_answer and ticks < watch.lookahead_ticks:  # the rig answers within a limit's look-ahead
        shares = [0.7, 0.5, 0.35]
        step_ticks = watch.lookahead_ticks / 2
    for share in shares:
        if watch.progress > lifted:
            break
        session.add(share * level)
        session.advance(step_ticks)
        was_cut |= watch.look()
    return was_cut


class _Watch:
    """How far the sensors have moved since an actuator's first pulse."""

    def __init__(self, session: Session, noise: Array) -> None:
        task = session.task
        self._session = session
        self._noise = noise
        self._began = session.tick
        self.origin = session.readings
        self._last = (session.tick, session.readings)
        self._moved = np.zeros(len(noise))
        self._has_goal = np.isin(task.names, list(task.goal))
        self._rooms = np.abs(task.bounds - self.origin)
        self._lookaheads = np.array([sensor.lookahead_s / task.tick_s for sensor in task.sensors])
        self.lookahead_ticks = float(self._lookaheads.max())

        tolerances = np.array([task.tolerance(name) for name in task.names])
        ways = task.vector(task.goal) - self.origin
        towards_goal = np.where(ways > 0, self._rooms[1], self._rooms[0])
        ahead = np.where(np.abs(ways) > tolerances, towards_goal, self._rooms.min(axis=0))
        useful = np.maximum(GROWTH.enough_way * np.abs(ways), GROWTH.enough_tolerances * tolerances)
        audible = np.minimum(GROWTH.noise_widths * noise, 0.3 * ahead)
        self._enough = np.maximum(np.minimum(GROWTH.enough_room * ahead, useful), audible)

    @property
    def progress(self) -> float:
        """1 once a sensor with a goal has moved enough."""
        return float((self._moved / self._enough)[self._has_goal].max())

    @property
    def has_answer(self) -> bool:
        return bool((self._moved > 6 * self._noise)[self._has_goal].any())

    @property
    def is_blind(self) -> bool:
        """Whether encoders, which are on things that move within seconds, have not counted at all."""
        session = self._session
        counts = all(
            session.device.rig.sensors[n].zeroed_by
            for n in session.task.goal
            if n in session.device.rig.sensors
        )
        elapsed_s = (session.tick - self._began) * session.task.tick_s
        return counts and not self._moved.any() and elapsed_s > GROWTH.blind_s

    def look(self) -> bool:
        """Whether a sensor has gone, or is heading, too far."""
        session = self._session
        away = session.readings - self.origin
        self._moved = np.maximum(self._moved, np.abs(away))
        tick, readings = self._last
        horizon = (session.tick - self._began) / 15
        if session.tick - tick < max(horizon / 4, 1):
            return self.progress > 2
        self._last = (session.tick, session.readings)
        change = session.readings - readings
        speeds = np.sign(change) * np.maximum(np.abs(change) - 4 * self._noise, 0) / (session.tick - tick)
        heading = away + speeds * np.maximum(horizon, self._lookaheads)
        is_near = np.abs(heading) > GROWTH.too_near * np.where(heading > 0, self._rooms[1], self._rooms[0])
        return self.progress > 2 or bool((is_near & (self._moved > 6 * self._noise)).any())
