"""Chooses how a controller is to follow a run's set-points, by trying the ways on its model."""

import math
from collections.abc import Callable
from dataclasses import replace

from threadpoolctl import threadpool_limits

from rigloop.control.feedforward import with_feedforward
from rigloop.control.rehearsal import rehearse
from rigloop.control.settings import Settings
from rigloop.link.reference import Reference, sampled
from rigloop.link.setpoints import Setpoints
from rigloop.rig import Apparatus
from rigloop.system import System
from rigloop_codegen.errors import CheckError

MOST_TICKS = 300_000  # that are planned
ARRIVED = 0.02  # of the set-points' range: steps that end this near need no plan
POOR = 0.05  # of that range: a larger error on the model is worth a warning


def planned(
    controller: System,
    rig: Apparatus,
    setpoints: Setpoints,
    seconds: float | None,
    notify: Callable[[str], object],
) -> Setpoints:
    """With feed-forward, where that does better on the controller's model than the set-points as given."""
    design = controller.design
    settings = Settings.of(rig)
    task = settings.task(rig)
    if not set(setpoints.names) <= set(task.names):
        return setpoints
    changing_s = float(setpoints.times_s[-1]) + (design.seconds if design else 0) + rig.dt_s
    ticks = max(round(min(seconds or math.inf, changing_s) / rig.dt_s), 2)
    if ticks > MOST_TICKS:
        notify(f"Set-points that span over {MOST_TICKS:,} ticks are sent as they are, with no feed-forward.")
        return setpoints
    channels = [task.channels[name] for name in setpoints.names]
    rows = sampled(setpoints.times_s, setpoints.values, channels, rig.dt_s, ticks, is_log=setpoints.is_log)
    reference = Reference(channels, setpoints.given, rig.dt_s, *rows, design.manoeuvre_s if design else 0.0)
    if not design or controller.fixed_point:
        if reference.is_moving:
            cause = "is in fixed point" if design else "carries no model"
            notify(f"The controller {cause}, so it follows the log with no feed-forward.")
        return replace(setpoints, reference=reference)

    obstacle = ""
    with threadpool_limits(1):
        best = rehearse(controller, task, setpoints, reference)
        if reference.is_moving or best.rank > (False, ARRIVED):
            try:
                plan = with_feedforward(controller, task, settings, setpoints, reference)
                best = min(best, rehearse(controller, task, plan, reference), key=lambda each: each.rank)
            except CheckError as error:
                obstacle = f" {error}"
    if best.passed_limit:
        notify(f"Warning: on the controller's model, {best.passed_limit} passes its limit.{obstacle}")
    elif best.error > POOR:
        notify(f"Warning: even the controller's model does not follow this. {best.following}{obstacle}")
    return best.setpoints
