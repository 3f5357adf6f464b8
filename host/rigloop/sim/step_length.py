"""How often an emulated board and its plant hear from each other."""

import math
from itertools import count

from rigloop.boards.program import Program
from rigloop.system.motion import DynamicModel
from rigloop_codegen.errors import UserError

AVR_STEP_US = 1000
STEPPER_STEP_US = 2000
SLOW_AVR_STEPS = 20  # in a period of a slow rig
LONGEST_AVR_STEP_US = 10_000


def step_length_us(program: Program, plant: DynamicModel, has_bootloader: bool) -> int:
    """A virtual board's ticks fall on steps. An AVR keeps its own time, so its steps are short."""
    rig, period_us = program.rig, program.period_us
    if plant.own_step_s:
        if abs(plant.own_step_s * rig.rate_hz - 1) > 1e-3:
            raise UserError(
                f"The simulated model has a sample time of {plant.own_step_s:g} s, and the rig's is "
                f"{rig.dt_s:g} s. Change rate_hz."
            )
        return period_us
    has_stepper = any(actuator.takes_beat for actuator in rig.actuators.values())
    longest_us = STEPPER_STEP_US if has_stepper else 1e6 * rig.host_timeout_s / 5
    if not program.board.is_virtual:
        # An upload waits for a step at each page.
        slow_us = 0 if has_bootloader else min(period_us / SLOW_AVR_STEPS, longest_us, LONGEST_AVR_STEP_US)
        return min(max(int(slow_us / AVR_STEP_US), 1) * AVR_STEP_US, period_us)
    return period_us // next(
        parts for parts in count(math.ceil(period_us / longest_us)) if period_us % parts == 0
    )
