"""The bench as the page sees it: plain values, read from any thread."""

import time
from collections.abc import Mapping

from rigloop.link.waveforms import WAVEFORMS
from rigloop.live import layout
from rigloop.live.bench import ATTENDED, Bench
from rigloop.live.controllers import new_pids, stored_controllers
from rigloop.live.logbook import stored_logs
from rigloop.live.pushes import pushes
from rigloop.sim.simulated_rig import SimulatedRig
from rigloop.system import System

RELIST_S = 2.0  # after which the rig's folder is read again


class View:
    """One for each page. `changes` gives only the keys that this page has not yet seen."""

    def __init__(self, bench: Bench, given: Mapping[str, System], estimates: Mapping[str, str]) -> None:
        self._bench = bench
        self._given = given
        self._estimates = estimates
        self._shown: dict[str, object] = {}
        self._occasion: object = None

    def changes(self, page: object) -> dict[str, object]:
        bench = self._bench
        now = self._quick(page)
        entries = bench.journal.entries.copy()
        occasion = (bench.mode, bench.device, entries and entries[-1], time.monotonic() // RELIST_S)
        if occasion != self._occasion:
            self._occasion = occasion
            now |= self._slow() | {"journal": list(entries)}
        changed = {
            key: value for key, value in now.items() if key not in self._shown or self._shown[key] != value
        }
        self._shown |= changed
        return changed

    def _quick(self, page: object) -> dict[str, object]:
        bench = self._bench
        knobs = bench.knobs
        take = bench.trace.take
        pilot = bench.seat.pilot
        return {
            "mode": bench.mode,
            "is_armed": bench.mode in ATTENDED,
            "seat": "yours" if pilot is page else "taken" if pilot else "empty",
            "fault": bench.fault,
            "health": {**bench.health.view(bench.speed), "lost": bench.trace.lost},
            "controller": knobs.view() if knobs else None,
            "is_stepping": bench.trace.step is not None,
            "tries": list(bench.tries.copy()),
            "progress": bench.progress,
            "recording": {"name": take.path.name, "seconds": int(take.seconds)} if take else None,
            "speed": bench.speed,
        }

    def _slow(self) -> dict[str, object]:
        bench = self._bench
        rig = bench.rig
        task = bench.task
        knobs = bench.knobs
        device = bench.device
        prediction = bench.trace.prediction
        setpoints = list(knobs.setpoints) if knobs else []
        port = device.port if device else None
        return {
            "rig": {
                "name": rig.folder.resolve().name,
                "port": bench.workshop.port,
                "is_simulated": bench.workshop.is_simulated,
                "tick_s": rig.dt_s,
                "has_zero": any(sensor.loses_place for sensor in rig.sensors.values()),
                "sliders": layout.sliders(task),
                "drawing": layout.drawing(task),
                "excitations": list(WAVEFORMS),
            },
            "plots": layout.plots(task, self._estimates, setpoints, prediction),
            "horizon_s": prediction.horizon_s if prediction else None,
            "steps": layout.first_steps(task, setpoints),
            "pushes": list(pushes(port, task)) if isinstance(port, SimulatedRig) else [],
            "controllers": [*self._given, *stored_controllers(rig.folder), *new_pids(task)],
            "logs": list(stored_logs(rig.folder)),
        }
