"""A PID controller for one loop: the strongest integral action that keeps stated margins.

This is the constrained optimisation of Astrom and Hagglund's "Advanced PID Control", on a grid.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

import numpy as np

from rigloop.control.candidate import Candidate, LinearLoop
from rigloop.control.linear import closed_loop
from rigloop.control.setup import Setup, trim
from rigloop.estimation.riccati import is_stable
from rigloop.system.linear import FREQUENCIES_RAD, Linear
from rigloop.system.system import SETPOINT
from rigloop_codegen import ops
from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Tuning:
    """Frequencies are in radians a sample, and the times on the grid in units of 1 / crossover."""

    peaks: tuple[float, ...] = (1.4, 1.7, 2.0, 3.0, 5.0)  # of |S|; the first that the plant allows is kept
    resonance_weight: float = 4.0  # the closed loop's own peak may rise this many times less above 1
    most_noise: float = 0.02  # RMS command at the first peak, as a share of half its range
    most_overshoot: float = 0.02
    crossovers: tuple[float, ...] = tuple(np.geomspace(5e-4, 0.3, 45))
    integral_times: tuple[float, ...] = tuple(np.geomspace(0.1, 30, 12))
    derivative_times: tuple[float, ...] = (0, 0.15, 0.3, 0.6, 1.2, 2.5)
    filter_ratio: float = 8.0  # of the derivative's time to its filter's
    worth_a_derivative: float = 1.3  # times the integral gain without one
    step_length: float = 60.0  # of the step response that is checked for overshoot
    most_step_samples: int = 20_000


TUNING = Tuning()


@dataclass(frozen=True)
class Pid:
    """u = kp (weight r - y) + ki integral(r - y) - kd dy/dt, with the derivative filtered over `filter_s`."""

    kp: float
    ki: float
    kd: float
    filter_s: float
    weight: float
    dt_s: float

    @property
    def linear(self) -> Linear:
        """From the sensor to the command. Its states are the integral and the filtered reading."""
        span_s = self.filter_s + self.dt_s
        a = np.diag([1, self.filter_s / span_s])
        b = np.array([[-self.ki * self.dt_s], [self.dt_s / span_s]])
        c = np.array([[1, self.kd / span_s]])
        d = np.array([[-self.kp - self.kd / span_s]])
        return Linear(a, b, c, d, self.dt_s)


@dataclass(frozen=True)
class Grid:
    """Every PID that is tried, one a row. Times are in samples."""

    sign: Array
    crossover: Array
    integral_time: Array
    derivative_time: Array

    @staticmethod
    def whole() -> "Grid":
        axes = np.meshgrid([1, -1], TUNING.crossovers, TUNING.integral_times, TUNING.derivative_times)
        sign, crossover, integral, derivative = (axis.reshape(-1, 1) for axis in axes)
        return Grid(sign, crossover, integral / crossover, derivative / crossover)

    def shape(self, frequencies: Array) -> Array:
        """C(z) / kp = 1 + 1 / (Ti (z - 1)) + Td (z - 1) / (1 + (z - 1) (1 + Td / N))"""
        difference = np.exp(1j * frequencies) - 1
        integral = 1 / (self.integral_time * difference)
        filter_lag = 1 + difference * (1 + self.derivative_time / TUNING.filter_ratio)
        return np.asarray(1 + integral + self.derivative_time * difference / filter_lag)

    def gains(self, plant: Linear) -> Array:
        """The kp with which |C P| = 1 at the crossover."""
        sizes = np.abs(plant.response(np.array(TUNING.crossovers))[:, 0, 0])
        loop_size = np.interp(self.crossover, TUNING.crossovers, sizes) * np.abs(self.shape(self.crossover))
        return np.asarray(self.sign / np.maximum(loop_size, 1e-30))

    def pid(self, row: int, kp: float, dt_s: float) -> Pid:
        integral_s = float(self.integral_time[row, 0]) * dt_s
        derivative_s = float(self.derivative_time[row, 0]) * dt_s
        return Pid(kp, kp / integral_s, kp * derivative_s, derivative_s / TUNING.filter_ratio, 1.0, dt_s)


def candidates(setup: Setup, seed: int) -> Iterator[Candidate]:
    goal = list(setup.task.goal)
    if len(goal) != 1 or len(setup.holding) != 1:
        raise UserError(
            f"A PID has one goal and one actuator, not {goal} and {setup.dynamics.input_names}. Use "
            "--method lqr."
        )
    row = setup.task.names.index(goal[0])
    plant = replace(setup.linear, c=setup.linear.c[[row]], d=setup.linear.d[[row]])
    pid = design_pid(plant, setup.noise[row] / setup.authority[0])
    gains = ", ".join(f"{key} = {value:.4g}" for key, value in asdict(pid).items() if key != "dt_s")
    yield Candidate(
        pid_graph(setup, pid),
        goal,
        f"PID with {gains}",
        LinearLoop(plant, pid.linear),
        facts={"pid": asdict(pid)},
    )


def design_pid(plant: Linear, noise: float) -> Pid:
    """`noise` is the sensor's deviation over half the actuator's range."""
    grid = Grid.whole()
    kp = grid.gains(plant)
    controller = kp * grid.shape(FREQUENCIES_RAD)
    sensitivity = 1 / (1 + controller * plant.response()[:, 0, 0])  # S = 1 / (1 + C P), and T = 1 - S
    resonance = 1 + TUNING.resonance_weight * (np.abs(1 - sensitivity) - 1)
    peak = np.maximum(np.abs(sensitivity), resonance).max(axis=1)
    # By Parseval, white noise reaches the command with the mean of |C S|^2 over frequency.
    command_noise = noise * np.sqrt(
        np.trapezoid(np.abs(controller * sensitivity) ** 2, FREQUENCIES_RAD) / np.pi
    )
    integral_gain = np.abs(kp) / grid.integral_time
    merit = (integral_gain / np.where(grid.derivative_time > 0, TUNING.worth_a_derivative, 1))[:, 0]
    # By Nyquist's criterion, loops of one sign that wind alike about -1 are all stable or all unstable.
    half_turns = np.round(np.unwrap(np.angle(sensitivity))[:, -1] / np.pi)
    unstable = set()
    for allowed in TUNING.peaks:
        fitting = np.flatnonzero(
            (peak <= allowed) & (command_noise <= TUNING.most_noise * allowed / TUNING.peaks[0])
        )
        for row in fitting[np.argsort(-merit[fitting])]:
            winding = (grid.sign[row, 0], half_turns[row])
            if winding in unstable:
                continue
            pid = grid.pid(row, float(kp[row, 0]), plant.dt_s)
            if is_stable(closed_loop(plant, pid.linear)):
                samples = round(min(TUNING.step_length / grid.crossover[row, 0], TUNING.most_step_samples))
                return _with_setpoint_weight(plant, pid, samples)
            unstable.add(winding)
    raise CheckError("No PID holds this model at the goal with usable margins. Use --method lqr.")


def _with_setpoint_weight(plant: Linear, pid: Pid, samples: int) -> Pid:
    """The largest weight on the set-point that keeps a step's overshoot small."""
    weights = np.linspace(1, 0, 11)
    loop = closed_loop(plant, pid.linear)
    # A unit set-point enters the command through kp, and the integral through ki.
    forcing = np.vstack([plant.b * pid.kp * weights, np.full_like(weights, pid.ki * pid.dt_s), 0 * weights])
    state = np.zeros_like(forcing)
    highest = np.zeros_like(weights)
    for _ in range(samples):
        state = loop @ state + forcing
        highest = np.maximum(highest, plant.c[0] @ state[: len(plant.a)])
    return replace(pid, weight=float(weights[np.argmin(np.maximum(highest, 1 + TUNING.most_overshoot))]))


def pid_graph(setup: Setup, pid: Pid) -> Graph:
    ((name, goal),) = setup.task.goal.items()
    at_start = np.clip(trim(setup.dynamics, setup.task, setup.task.start)[1], *setup.ranges)
    return pid_law(pid, setup.task.channels[name], goal, setup.ranges, at_start)


def pid_law(pid: Pid, sensor: Channel, goal: float, ranges: tuple[Array, Array], at_start: Array) -> Graph:
    """Its tunables are the set-point, "kp", "ki" and "kd"."""
    low, high = ranges
    reading = ops.input("sensors")
    setpoint = ops.tunable(SETPOINT, goal)
    kp = ops.tunable("kp", pid.kp)
    ki = ops.tunable("ki", pid.ki)
    kd = ops.tunable("kd", pid.kd)
    started = ops.state("started", 0)
    last_integral = ops.state("integral", 0)
    last_setpoint = ops.state("last setpoint", 0)
    last_filtered = ops.state("filtered", 0)

    error = ops.wrap_angle(setpoint - reading, sensor.turn) if sensor.wraps else setpoint - reading
    # The weight acts on changes of the set-point, so that new gains or a new start give no bump.
    step = ops.select(started, setpoint - last_setpoint, error)
    integral = ops.select(started, last_integral, at_start) - kp * (1 - pid.weight) * step
    filtered = ops.select(started, last_filtered, reading)
    slope = (reading - filtered) * (1 / (pid.filter_s + pid.dt_s))
    wanted = kp * error + integral - kd * slope
    command = ops.clip(wanted, low, high)
    # Back-calculation: what the actuator cannot give is taken off the integral, over half the integral time.
    if pid.kp:
        tracking = ops.constant(min(pid.dt_s * pid.ki / pid.kp * 2, 1.0))
    else:  # its gains are yet to be set by hand
        tracking = ops.select(abs(kp) > 2 * pid.dt_s * abs(ki), 2 * pid.dt_s * abs(ki / kp), abs(ki) > 0)
    updates = {
        started: ops.constant(1),
        last_integral: integral + ki * pid.dt_s * error + tracking * (command - wanted),
        last_setpoint: setpoint,
        last_filtered: filtered + pid.dt_s * slope,
    }
    return Graph([reading], {"actuators": command}, updates)
