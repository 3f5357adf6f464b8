"""`discover` as a family: the outputs are joints, and the inputs drive the first of them in order."""

from contextlib import suppress

import numpy as np

from rigloop.logs import read_log
from rigloop.models.data import Data
from rigloop.models.settings import Settings
from rigloop.models.training import Effort
from rigloop.system import System
from rigloop.units import conversion
from rigloop_codegen import work
from rigloop_codegen.errors import CheckError, UserError

MOST_JOINTS = 3
MOST_ROWS = 8000
SEARCH_NS = 1e8  # for each joint; no tape counts this work


def suits_discovery(data: Data) -> bool:
    return bool(data.dt_s and len(data.inputs) <= len(data.outputs) <= MOST_JOINTS)


def fit_lagrangian(data: Data, settings: Settings, effort: Effort) -> System:
    """A joint slides if its unit is a length. A driven one with no unit may, as a cart does."""
    from rigloop.models.lagrangian.discovery import Discovery
    from rigloop.models.lagrangian.problem import Problem

    if not suits_discovery(data):
        raise UserError(
            f"lagrangian takes a log with a time, of up to {MOST_JOINTS} joints. Use `rigloop discover`."
        )
    channels = [*data.inputs, *data.outputs]
    logs = [
        read_log(np.hstack(piece), names=list(map(str, channels)), dt=data.dt_s)
        for piece in data.at_most(MOST_ROWS).pieces
    ]
    joints = [each.name for each in data.outputs]
    forces = [each.name for each in data.inputs] + [""] * (len(joints) - len(data.inputs))
    lengths = tuple(each.name for each in data.outputs if each.unit and conversion(each.unit, "m"))
    unknown = tuple(each.name for each in data.outputs[: len(data.inputs)] if not each.unit)
    found = []
    for sliding in dict.fromkeys([lengths, lengths + unknown]):
        work.spend(SEARCH_NS * len(joints))
        with suppress(CheckError, UserError):
            found.append(Discovery(logs, Problem(joints, forces, prismatic=sliding)))
    if not found:
        raise UserError("No equations of motion explain the log. `rigloop discover` says why.")
    return min(found, key=lambda each: sum(each.result["misfit"].values())).model
