"""Tunes a rig that rests at its start: pulses, then ever better models under ever better laws."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from rigloop.control.lqg.graph import Swappable
from rigloop.control.lqg.law import Plant
from rigloop.control.lqg.search import Demands, Found, search
from rigloop.logs import Log
from rigloop.loop.task import Task, ranges
from rigloop.system.local import LocalModel
from rigloop.tuning.dither import Dither
from rigloop.tuning.handover import Handover
from rigloop.tuning.local_fit import LocalFit
from rigloop.tuning.obstacles import refuse_coarse_sensor, refuse_saturation, refuse_slow_tick
from rigloop.tuning.pulses import Contact, Pulser, with_noise
from rigloop.tuning.session import LimitError, Session
from rigloop.tuning.trial import Trial, try_out
from rigloop_codegen.errors import CheckError
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Plan:
    """Times are in units of the settling time that the latest design expects."""

    cautious: Demands = Demands(peak=1.25, gain=1.5, room=0.45)  # noqa: RUF009
    round: float = 1.5
    enough: float = 3.0  # of data near the goal
    least_steps: int = 150
    most_rounds: int = 12
    most_trials: int = 4
    most_searches: int = 8
    most_trips: int = 8
    telling_trips: int = 4
    slow: float = 1.5  # a trial that takes longer shows a poor model
    most_penalty: float = 1.0  # of a law's cost, for the demands that it misses
    alarming: float = 0.7  # share of the way to a limit
    most_holding: float = 0.75  # share of full drive
    glide: float = 0.75  # by which a set-point's way home shrinks in half a limit's look-ahead
    slowest: float = 60.0  # times the longest pulse; a design that expects more has a poor model
    returning: float = 3.0
    returned: float = 0.1  # share of the way to the goal


PLAN = Plan()


class BlackBox:
    def __init__(
        self,
        session: Session,
        firmware: Swappable,
        seed: int,
        contact: Contact | None,
        keep: Callable[[Contact], object],
    ) -> None:
        """`contact` is that of a tuning that was cut short, which `keep` was given."""
        self._keep = keep
        self.session = session
        self.contact = contact
        self.trials: list[tuple[Trial, Found]] = []
        self.found: Found | None = None
        self._firmware = firmware
        self._pulser = Pulser(session.task)
        self._rng = np.random.default_rng(seed)
        self._seed = seed
        self._fit: LocalFit | None = None
        self._handover = Handover(session, firmware)
        self._rounds = 0
        self._near_ticks = 0
        self._demands = Demands()
        self._steady: Found | None = None  # the last law that held the rig for a whole round
        self._is_alarmed = False

    @property
    def task(self) -> Task:
        return self._fit.task if self._fit else self.session.task

    def fit(self, logs: list[Log]) -> LocalModel:
        assert self._fit
        return self._fit(logs)

    def run(self, with_trials: bool = True) -> None:
        """Until a trial passes, or there have been enough. After a stop at a limit, it starts again."""
        session = self.session
        while session.diary.trips < PLAN.most_trips:
            self._handover.idle()
            try:
                if self._fit:
                    self.found = self._think(PLAN.cautious)
                session.start()
                self._first_contact()
                self._explore()
                if with_trials:
                    self._try()
                self._return(is_last=True)
                return
            except LimitError:
                if session.diary.trips >= PLAN.telling_trips:
                    refuse_slow_tick(self.task, session.logs)
                self._near_ticks = 0
                if self.trials and (self.trials[-1][0].passed or len(self.trials) >= PLAN.most_trials):
                    return
            finally:
                session.watch = lambda: None
                session.stop()
        raise CheckError(
            f"The rig ran into its limits {session.diary.trips} times. If it falls over by itself, give its "
            "rough equations with --model, or a controller that holds it with --controller."
        )

    def _first_contact(self) -> None:
        if self._fit:
            return
        session = self.session
        if not self.contact:
            session.diary.notify("Pulsing each actuator.")
            self.contact = self._pulser.contact(session)
            self._keep(self.contact)
        task = with_noise(session.task, self.contact.noise)
        refuse_coarse_sensor(task)
        self._fit = LocalFit(
            task, self._firmware.sizes, self.contact.ticks, self._firmware.order, self._firmware.taps
        )
        ticks = session.tick
        self.found = self._think(PLAN.cautious)
        if session.tick > 1.25 * ticks:  # a quick rig has shown much more of itself meanwhile
            self.found = self._think(PLAN.cautious)

    def _think(self, demands: Demands) -> Found:
        logs = self.session.logs
        fit = self._fit
        assert fit
        # Inside `joblib.parallel_config`, each worker searches from a seed of its own.
        seeds = range(self._seed, self._seed + min(effective_n_jobs(None), PLAN.most_searches))
        parallel = Parallel()

        def work() -> Found:
            stride = fit.stride
            model = fit(logs)
            before = self.found if stride == fit.stride else None
            plant = Plant(model, fit.task, fit.gates)
            stronger = _strong_enough(plant) if demands is PLAN.cautious else plant
            searches = parallel(delayed(_searched)(stronger, demands, seed, before) for seed in seeds)
            found: Found = min(searches, key=lambda each: each.cost)
            return replace(found, law=replace(found.law, plant=plant))

        return self.session.meanwhile(work)

    def _ticks(self, found: Found) -> float:
        assert self.contact
        expected = found.settling_steps * found.law.plant.model.dt_s / self.task.tick_s
        return min(expected, PLAN.slowest * self.contact.ticks)

    def _explore(self) -> None:
        session = self.session
        assert self.contact and self._fit
        while True:
            assert self.found
            ticks = self._ticks(self.found)
            needed = max(PLAN.enough * ticks, PLAN.least_steps * self._fit.stride)
            self._rounds += 1
            left_s = (max(needed - self._near_ticks, 0) + 6 * ticks) * self.task.tick_s
            session.diary.notify(
                f"Round {self._rounds}: exciting it near the goal. About {left_s:.3g} s to go."
            )
            began = session.tick
            dither = Dither(session, self.found.law.plant, ticks, self._rng)
            self._handover.install(self.found)
            session.aim(self.task.goal)
            self._is_alarmed = False
            session.watch = partial(self._supervise, dither)
            longest = max(began, 6 * self.contact.ticks, 60)  # a poor model may expect no end of time
            session.advance(
                min(max(PLAN.round * ticks, 0.5 * needed if self._steady else 0), longest),
                lambda: self._is_alarmed,
            )
            readings = session.recent(session.tick - began)[0]
            near_ticks = int(self._is_near(readings).sum())
            if self._is_alarmed:
                self._near_ticks //= 2
            else:
                self._steady = self.found if near_ticks else self._steady
                self._near_ticks += near_ticks
            is_last = (
                self._near_ticks >= needed and not self._is_alarmed
            ) or self._rounds >= PLAN.most_rounds
            self.found = self._sound(self._think(self._demands if is_last else PLAN.cautious), is_last)
            if not near_ticks and self._rounds > 2:
                refuse_saturation(self.found.law.plant, session, dither.sizes)
            if is_last:
                session.watch = lambda: None
                return

    def _sound(self, found: Found, is_last: bool) -> Found:
        """A law that fails on its own model does not replace one that holds the rig."""
        if self._steady and not is_last and found.penalty > max(PLAN.most_penalty, self._steady.penalty):
            return self._steady
        return found

    def _is_near(self, readings: Array) -> Array:
        task = self.task
        near = np.ones(len(readings), bool)
        for name, goal in task.goal.items():
            width = max(0.35 * abs(goal - task.start.get(name, 0.0)), 10 * task.tolerance(name))
            near &= np.abs(readings[:, task.names.index(name)] - goal) < width
        return near

    def _supervise(self, dither: Dither) -> None:
        """Near a limit, the law has shown itself wrong. One that has held the rig before takes over."""
        if self._is_alarmed:
            return
        dither.follow()
        if dither.reach > PLAN.alarming:
            self._is_alarmed = True
            self.session.quieten()
            self.session.aim(self.task.goal)
            if self._steady and self._steady is not self.found:
                self._handover.install(self._steady)
            elif not self._steady:
                self._handover.idle()

    def _try(self) -> None:
        session = self.session
        while len(self.trials) < PLAN.most_trials:
            assert self.found
            ticks = self._ticks(self.found)
            session.diary.notify(f"Trial {len(self.trials) + 1}: about {6 * ticks * self.task.tick_s:.3g} s.")
            self._return()
            self._handover.install(self.found, is_start=True)
            session.aim(self.task.goal)
            trips = session.diary.trips
            trial = try_out(session, ticks)
            session.diary.notify(str(trial))
            self.trials.append((trial, self.found))
            was_slow = trial.longest_s > PLAN.slow * ticks * self.task.tick_s + 10 * self.task.tick_s
            if trial.passed and not (was_slow and len(self.trials) == 1):
                return
            if not trial.passed:
                self._demands = self._demands.stricter()
            if session.diary.trips > trips:
                raise LimitError
            if len(self.trials) < PLAN.most_trials:
                self.found = self._think(self._demands)
                if not trial.passed:
                    refuse_saturation(self.found.law.plant, session, 0 * session.commands)

    def _return(self, *, is_last: bool = False) -> None:
        """Steers the rig back to its start, slowly enough that no limit seems near.

        The last time, a rig that goes there with no drive, as a heater does, is not waited for.
        """
        session = self.session
        task = self.task
        assert self.found
        session.quieten()
        self._handover.install(self.found)
        start = task.vector(task.start)
        away = session.readings - start
        ticks = self._ticks(self.found)
        lookahead = max(sensor.lookahead_s for sensor in task.sensors) / task.tick_s
        for share in PLAN.glide ** np.arange(1, 12) if ticks < 10 * lookahead else [0]:
            session.aim(dict(zip(task.names, (start + share * away).tolist(), strict=True)))
            session.advance(lookahead / 2)
        ways = np.abs(task.vector({**task.start, **task.goal}) - start)
        widths = np.maximum(PLAN.returned * ways, [3 * task.tolerance(name) for name in task.names])
        has_goal = np.isin(task.names, list(task.goal))

        def is_back() -> bool:
            return bool((np.abs(session.readings - start) < widths)[has_goal].all())

        if (
            is_last
            and not session.advance(ticks / 3, is_back)
            and not session.recent(round(ticks / 4))[1].any()
        ):
            return
        session.advance(PLAN.returning * ticks, is_back)
        session.advance(ticks / 3)


def _searched(plant: Plant, demands: Demands, seed: int, before: Found | None) -> Found:
    return search(plant, plant.model.dynamics(plant.model.dt_s), demands, seed, before)


def _strong_enough(plant: Plant) -> Plant:
    """An early model may think the goal out of reach. No run would then settle, and none be the best."""
    model = plant.model
    shares = np.maximum(
        plant.holding / np.maximum(plant.high, 1e-9), plant.holding / np.minimum(plant.low, -1e-9)
    )
    factors = np.clip(shares / PLAN.most_holding, 1, 10) ** (1 / model.curve.power)
    lows, highs = np.array(ranges(model.inputs)) * factors
    inputs = tuple(
        replace(each, low=low, high=high) for each, low, high in zip(model.inputs, lows, highs, strict=True)
    )
    return replace(plant, model=replace(model, inputs=inputs))
