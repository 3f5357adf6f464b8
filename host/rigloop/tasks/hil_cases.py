"""The cases of `hil`: what each does to a simulated rig, and how it is judged."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from rigloop.link.device import Device
from rigloop.link.recording import Recording
from rigloop.loop.envelope import judge_run
from rigloop.loop.monte_carlo import Signals
from rigloop.loop.task import Task, is_tilt
from rigloop.loop.uncertainty import SPREAD
from rigloop.sim.simulated_rig import SimulatedRig
from rigloop_codegen.channels import names_of


@dataclass(frozen=True)
class Ordeal:
    seconds: float = 10.0  # to reach the goal, for a controller that does not say
    knock_turns_s: float = 0.3 / math.tau
    shove: float = 0.3  # of each actuator's full drive, where the plant has no angle to knock
    shove_s: float = 0.1  # at half height, or
    shove_share: float = 0.02  # of the time to reach the goal, whichever is longer
    shove_steps: int = 16
    damaged_bytes: float = 0.002
    fault_at_s: float = 0.5
    stop_slack_s: float = 0.05
    watched_s: float = 2.0  # at the actuators' pins after a fault: past the board's next start
    look_s: float = 0.01
    no_drive: float = 1e-6  # of full drive; a stepper's acceleration only decays
    tick_budget: float = 0.8  # of the period


ORDEAL = Ordeal()


class Outcome(NamedTuple):
    recording: Recording
    passed: bool
    detail: str
    drives: Signals | None = None


@dataclass(frozen=True)
class Tester:
    device: Device
    sim: SimulatedRig
    task: Task
    seconds: float
    rng: np.random.Generator

    def reach_goal(self, seconds: float | None = None) -> Outcome:
        truths = self._watch_unsensed()
        recording = self.device.run(seconds or self.seconds)
        if not recording.ok:
            return Outcome(recording, False, recording.message)
        if not (goal := self.task.goal):
            return Outcome(recording, True, "no fault, and the rig names no goal")
        log = recording.log
        cause = self.task.judge({name: log[name][None] for name in goal})[1][0]
        ends = ", ".join(f"{name} = {log[name][-1]:.4g}" for name in goal)
        controller = self.device.controller
        step_s = (controller and controller.dt_s) or self.sim.rig.dt_s
        signals = dict(zip(["time", *names_of(recording.channels)], recording.rows.T, strict=True))
        breach, extremes = judge_run(self.task, signals, truths, step_s, self.seconds)
        cause = cause or breach
        return Outcome(recording, not cause, f"{cause}{'; it ' * bool(cause)}ends at {ends}{extremes}")

    def _watch_unsensed(self) -> dict[str, list[float]]:
        """The next run fills in the true values of what is constrained but not logged."""
        sim = self.sim
        truths: dict[str, list[float]] = {name: [] for name in self.task.envelope.keys() - self.task.channels}

        def look(name: str) -> None:
            truths[name].append(sim.state[name])

        for name in truths.keys() & sim.state:
            for time_s in np.arange(0, self.seconds, sim.rig.dt_s)[:-1]:
                sim.at(time_s, partial(look, name))
        return truths

    def from_drawn_start(self) -> Outcome:
        sim = self.sim
        start = {}
        for name in self._speeds():
            spread = sim.in_plant_unit(name, SPREAD.start * self.task.tolerance(name))
            start[sim.source(name)] = self.rng.normal(sim.state[sim.source(name)], abs(spread))
        sim.next_start(start)
        return self.reach_goal()

    def _speeds(self) -> dict[str, str]:
        """For each goal that is a position, the plant's state that is its speed."""
        speeds = {state.rate_of: state.name for state in self.sim.states}
        sources = {name: self.sim.source(name) for name in self.task.goal}
        return {name: speeds[source] for name, source in sources.items() if source in speeds}

    def _knock(self) -> dict[str, float]:
        """On the last angle, if there is one."""
        for name, speed in reversed(self._speeds().items()):
            if is_tilt(channel := self.task.channels[name]):
                return {speed: self.sim.in_plant_unit(name, ORDEAL.knock_turns_s * channel.turn)}
        return {}

    def pushed(self, push: Mapping[str, float] | None) -> Outcome:
        """The run goes on for as long as the goal then has to be reached again."""
        sim = self.sim
        if push := push or self._knock():
            sim.at(self.seconds, partial(sim.push, **push))
        else:
            self._shove()
        design = self.device.controller and self.device.controller.design
        return self.reach_goal(2 * self.seconds - min(design.manoeuvre_s if design else 0, self.seconds / 2))

    def _shove(self) -> None:
        """It rises and falls, since a jump alone would trip the limit rule of a quick rig."""
        sim = self.sim
        step_s = 2 * max(ORDEAL.shove_s, ORDEAL.shove_share * self.seconds) / ORDEAL.shove_steps
        for k, share in enumerate(ORDEAL.shove * np.bartlett(ORDEAL.shove_steps + 1)):
            actuators = sim.rig.actuators.items()
            shove = {sim.source(name): sim.in_plant_unit(name, share * each.full) for name, each in actuators}
            sim.at(self.seconds + k * step_s, partial(sim.disturb, **shove))

    def noisy_link(self) -> Outcome:
        self.sim.at(ORDEAL.fault_at_s, partial(self.sim.cable.corrupt, ORDEAL.damaged_bytes))
        self.sim.at(self.seconds / 2, self.sim.cable.repair)
        outcome = self.reach_goal()
        return outcome._replace(detail=f"{outcome.detail}; {outcome.recording.lost} samples lost")

    def pulled_cable(self) -> Outcome:
        return self._stops(self.sim.cable.pull, "link_lost", self.sim.rig.host_timeout_s)

    def reset_device(self) -> Outcome:
        return self._stops(self.sim.reset, "reset", 0.0)

    def _stops(self, fault: Callable[[], object], reason: str, within_s: float) -> Outcome:
        """The actuators must be without drive in time, and stay so. A servo must keep its angle."""
        sim = self.sim
        actuators = sim.rig.actuators
        looks: list[dict[str, float]] = []
        times_s = np.arange(-ORDEAL.fault_at_s, within_s + ORDEAL.watched_s, ORDEAL.look_s)
        sim.at(ORDEAL.fault_at_s, fault)
        for time_s in times_s:
            sim.at(ORDEAL.fault_at_s + time_s, lambda: looks.append(sim.drives))
        recording = self.device.run(ORDEAL.fault_at_s + within_s + 1)
        while 0 < len(looks) < len(times_s):
            sim.sleep(ORDEAL.look_s)
        sim.cable.repair()
        if recording.reason != reason:
            return Outcome(recording, False, f"the run did not end by this fault. {recording.message}")
        drives = {name: np.array([look[name] for look in looks]) for name in actuators}
        last_s = 0.0
        allowed_s = within_s + max(ORDEAL.stop_slack_s, sim.step_s)  # a look shows the last step
        for name, motor in actuators.items():
            effort = np.diff(drives[name], prepend=0) if motor.holds else drives[name]
            last_s = float(times_s[np.abs(effort) > ORDEAL.no_drive * motor.full].max(initial=last_s))
        detail = f"the last drive comes {last_s:.2f} s after the fault, of {allowed_s:.2f} allowed"
        return Outcome(recording, last_s < allowed_s, detail, {"time": times_s, **drives})


def standard_cases(starts: int, push: Mapping[str, float] | None) -> dict[str, Callable[[Tester], Outcome]]:
    return {
        "start 1": Tester.reach_goal,
        **{f"start {k}": Tester.from_drawn_start for k in range(2, starts + 1)},
        "push": partial(Tester.pushed, push=push),
        "corrupted bytes": Tester.noisy_link,
        "cable pulled": Tester.pulled_cable,
        "device reset": Tester.reset_device,
    }
