"""An exciting trajectory for an arm, as a log of set-points."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from rigloop.arms.read import read_arm
from rigloop.arms.tree import Arm
from rigloop.files import Kind, PathLike, claim, writing
from rigloop.logs import Log, write_csv
from rigloop.logs.formulas import Names, split_names
from rigloop.models.arm.excitation import Exciter, Limits
from rigloop_codegen.errors import UserError, suggest

TRAJECTORY = Kind("trajectory")
RANGE_SHARE = 0.9  # of the file's range, which leaves room for a servo's overshoot
SPEED_SHARE = 0.5  # of the file's top speed, which is that with no load
USUAL_SPEED = 1.0  # rad/s or m/s, and the most that is taken from a file
RAMP_S = 0.5  # to the top speed
LONGEST_S, MOST_ROWS = 600.0, 2_000_000


@dataclass(frozen=True)
class Trajectory:
    log: Log  # each joint's position, and its speed and acceleration as dNAME and ddNAME
    limits: Mapping[str, Mapping[str, float]]
    error_ratio: float  # the geometric mean of the parameters' errors, over that of a random motion

    def as_dict(self) -> dict[str, object]:
        return {"rows": len(self.log), "limits": self.limits, "error_ratio": self.error_ratio}

    def __str__(self) -> str:
        lines = [
            f"{name}: {each['low']:.3g} to {each['high']:.3g}, at up to {each['speed']:.3g} /s and "
            f"{each['acceleration']:.3g} /s^2, from and to {each['home']:.3g}"
            for name, each in self.limits.items()
        ]
        lines.append(
            f"By the file's model, the parameters' errors are {self.error_ratio:.2f} of a random motion's."
        )
        lines.append("Collisions are not checked: narrow the ranges with --limit until none can happen.")
        return "\n".join(lines)


def excite(
    urdf: PathLike,
    *,
    seconds: float = 20.0,
    rate_hz: float = 100.0,
    joints: Names = (),
    limits: Mapping[str, Sequence[float]] | None = None,
    speed: float | None = None,
    acceleration: float | None = None,
    seed: int = 0,
    output: PathLike | None = None,
) -> Trajectory:
    """`joints` are those that move; the rest are locked. `limits` gives joints a narrower (low, high).

    `speed` and `acceleration` cap every joint, in rad or m and seconds. The file's top speed always holds.
    """
    if not (1 <= seconds <= LONGEST_S and 10 <= seconds * rate_hz <= MOST_ROWS):
        raise UserError(
            f"--seconds is from 1 to {LONGEST_S:g}, and with --rate gives 10 to {MOST_ROWS:,} rows."
        )
    if any(each is not None and not 0 < each < math.inf for each in (speed, acceleration)):
        raise UserError("--speed and --acceleration are positive numbers.")
    claim((output, TRAJECTORY), inputs=[urdf])
    arm = read_arm(urdf)
    for name in {*split_names(joints), *(limits or {})} - {*arm.names}:
        raise UserError(f"{urdf} has no moving joint {name!r}. {suggest(name, arm.names)}")
    arm = arm.moving_only(split_names(joints) or arm.names).made_possible()
    allowed = _limits(arm, limits or {}, speed, acceleration)
    home = (allowed.low + allowed.high) / 2
    with threadpool_limits(1):
        exciter = Exciter(arm, allowed, home, seconds)
        start = exciter.random(seed)
        points = exciter.optimised(start)
        ratio = float(np.exp(np.log(exciter.errors(points) / exciter.errors(start)).mean()))
    time_s = np.arange(math.ceil(seconds * rate_hz) + 1) / rate_hz
    values = np.hstack(
        [exciter.spline(points)(time_s.clip(0, seconds), k) + home * (k == 0) for k in range(3)]
    )
    names = ["d" * k + name for k in range(3) for name in arm.names]
    if output:
        with writing(output, TRAJECTORY) as temporary:
            write_csv(temporary, ["time", *names], np.column_stack([time_s, values]))
    table = {key: each.tolist() for key, each in (vars(allowed) | {"home": home}).items()}
    by_joint = {name: {key: each[i] for key, each in table.items()} for i, name in enumerate(arm.names)}
    return Trajectory(Log("the trajectory", dict(zip(names, values.T, strict=True)), time_s), by_joint, ratio)


def _limits(
    arm: Arm, ranges: Mapping[str, Sequence[float]], speed: float | None, acceleration: float | None
) -> Limits:
    rows = []
    for joint in arm.joints:
        if joint.name in ranges:
            low, high = ranges[joint.name]
            if not (joint.low <= low < high <= joint.high and math.isfinite(high - low)):
                raise UserError(
                    f"The limit of {joint.name} must rise, within {joint.low:g} to {joint.high:g}."
                )
        elif math.isfinite(joint.high - joint.low):
            spare = (1 - RANGE_SHARE) * (joint.high - joint.low) / 2
            low = joint.low + spare
            high = joint.high - spare
        elif joint.slides:
            raise UserError(f"The slide {joint.name} has no range. Give one: --limit {joint.name}=LOW:HIGH.")
        else:
            low = -math.pi
            high = math.pi
        top = min(speed, joint.top_speed) if speed else min(SPEED_SHARE * joint.top_speed, USUAL_SPEED)
        rows.append((low, high, top, acceleration or top / RAMP_S))
    return Limits(*np.transpose(rows))
