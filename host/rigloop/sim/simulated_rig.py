"""A simulated device: an emulated board, its plant, and the person who handles the rig."""

import ctypes
import heapq
import math
from collections.abc import Callable, Iterator, Mapping
from itertools import count

import numpy as np
from numpy.typing import ArrayLike

from rigloop.boards.program import Program
from rigloop.parts import Kind
from rigloop.sim.bench import ABSENT, HUNG, PRESENT, Emulator, calm_ranges
from rigloop.sim.harness import RigHarness
from rigloop.sim.port import EmulatedPort
from rigloop.sim.step_length import step_length_us
from rigloop.system.motion import DynamicModel
from rigloop_codegen.backends.tape import Stepper
from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import CheckError, UserError, suggest
from rigloop_codegen.graph import spans
from rigloop_codegen.operations import Array
from rigloop_kernels.lockstep import Lockstep
from rigloop_proto import messages

HAND_COUNTS_PER_S = 20_000
MAX_COUNTS_A_TICK = 32_767  # that the driver can follow
MAX_AVR_COUNTS_PER_S = 1_000_000  # an edge every 16 cycles, far beyond what its interrupts can count
NOISE_ROWS = 1024
LONGEST_COAST = 1000  # steps, after which other threads get their turn
BOOTLOADER_S = 1.4
HOMING_S = 2.0
RUNNING, ARMING = messages.STATE_RUNNING, messages.STATE_ARMING
RESETS = {
    "reset": messages.REASON_RESET,
    "brown_out": messages.REASON_BROWN_OUT,
    "power_on": messages.REASON_POWER_ON,
}


class SimulatedRig(EmulatedPort):
    """Before each run the rig is put at its start and held there until the device arms.

    With `hands_off`, it stays where it is, and nobody presses its release switch.
    """

    def __init__(self, emulator: Emulator, program: Program, plant: DynamicModel, seed: int = 0) -> None:
        step_us = step_length_us(program, plant, bool(emulator.bench.boot_address))
        super().__init__(emulator, step_us, seed)
        self.rig, self.hands_off = program.rig, False
        self._step_us, self.step_s = step_us, step_us / 1e6
        self._starts, noises = np.random.default_rng(seed).spawn(2)
        self._motion = plant.motion(self.step_s)
        self._harness = RigHarness(program, self._motion, self.step_s)
        harness, bench = self._harness, self.bench
        bench.connect(list(harness.to_board), list(harness.from_board))
        self._drive, self._sense = Stepper(harness.drive), Stepper(harness.sense)
        self._settings = {
            stepper: stepper.tape.graph.parameter_values for stepper in (self._drive, self._sense)
        }
        self._from_board = np.ctypeslib.as_array(bench.outputs)[: len(harness.from_board)]
        self._to_board = np.ctypeslib.as_array(bench.inputs)[: harness.sense.output_size]
        driven = np.zeros(harness.drive.output_size)
        sensed = np.zeros(harness.sense.input_size)
        self._drives = driven[len(self._motion.inputs) :]
        self._outputs = sensed[: len(self._motion.outputs)]
        self._lockstep = Lockstep(
            self._drive.step,
            self._motion.advance,
            self._sense.step,
            lambda: noises.standard_normal((NOISE_ROWS, len(harness.noises))),
            self._from_board,
            driven,
            len(self._motion.inputs),
            sensed,
            len(self._outputs),
            self._to_board,
        )
        chip_counts_per_s = math.inf if self.board.is_virtual else MAX_AVR_COUNTS_PER_S
        self._most_counts = min(chip_counts_per_s, MAX_COUNTS_A_TICK * self.rig.rate_hz) * self.step_s
        self._events: list[tuple[float, int, Callable[[], object]]] = []
        self._planned: list[tuple[float, Callable[[], object]]] = []
        self._event_numbers = count()
        self._next_start: Mapping[str, float] | None = None
        self._operator: Iterator[None] | None = None
        self._needs_homing = self._running = False
        self._released_us = 0
        self.put_at_start()

    @property
    def state(self) -> dict[str, float]:
        """The truth about the plant: its outputs and its states."""
        outputs = zip(self._motion.output_names, self._outputs.tolist(), strict=True)
        return dict(outputs) | dict(zip(self._motion.state_names, self._motion.state.tolist(), strict=False))

    @property
    def drives(self) -> dict[str, float]:
        """What each actuator's pins asked for in the last step, in its own units."""
        return dict(zip(self.rig.actuators, self._drives.tolist(), strict=False))

    @property
    def levels(self) -> list[float]:
        """The duty of each actuator pin, in the order of `rig.toml`."""
        return [
            v
            for wire, v in zip(self._harness.from_board, self._from_board.tolist(), strict=True)
            if wire.kind is Kind.DUTY
        ]

    @property
    def states(self) -> tuple[Channel, ...]:
        """The plant's, where they have a meaning."""
        return self._motion.states

    def in_plant_unit(self, name: str, change: float) -> float:
        """A change of a sensor or an actuator."""
        return change * self._harness.to_plant(name).gain

    def source(self, name: str) -> str:
        """The plant's name for a sensor or an actuator."""
        return self._harness.source(name)

    def at(self, run_time_s: float, action: Callable[[], object]) -> None:
        """Calls `action` this long after the start of the present run, or else of the next."""
        if self._running:
            self._schedule(self._released_us / 1e6 + run_time_s, action)
        else:
            self._planned.append((run_time_s, action))

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        self._schedule(self.now_s() + seconds, action)

    def next_start(self, state: Mapping[str, float]) -> None:
        """The next run starts with these states, in place of drawn ones."""
        self._next_start = state

    def push(self, **changes: float) -> None:
        """Adds to the plant's states, as a knock adds to a speed. A rig that was held is let go."""
        self._let_go()
        for name, change in changes.items():
            self._motion.state[self._motion.index(name)] += change

    def disturb(self, **inputs: float) -> None:
        """Adds these to the plant's inputs from now on."""
        for name, value in inputs.items():
            self._set("disturbance", name, value)

    def set_gain(self, name: str, gain: float) -> None:
        """Of a sensor or an actuator: 0.8 is a supply that sags by a fifth."""
        self._set("gain", name, gain)

    def set_parameters(self, **values: float) -> None:
        self._motion.set_parameters(values)

    def draw_parameters(self, values: Array) -> None:
        self._motion.draw_parameters(values)

    def press(self, switch: str, pressed: bool = True) -> None:
        self._set("pressed", switch, pressed)

    def set_bus(self, sensor: str, health: str) -> None:
        """An I2C sensor is "present", "absent", or has "hung" the bus."""
        self._set("health", sensor, {"present": PRESENT, "absent": ABSENT, "hung": HUNG}[health])

    def reset(self, cause: str = "reset", boot_s: float = BOOTLOADER_S) -> None:
        """The pins float and the line is deaf for `boot_s`, while the plant moves on."""
        self.emulator.reset(RESETS[cause])
        self.bench.state = messages.STATE_IDLE
        self._from_board[:] = 0
        self._booted_us = self._now_us + (0 if self.bench.boot_address else round(1e6 * boot_s))

    def stall(self, seconds: float) -> None:
        """The main loop stands still, as in a slow computation. Interrupts and outputs go on."""
        self.bench.stalled = 1
        self.after(seconds, lambda: setattr(self.bench, "stalled", 0))

    def set_clock(self, clock_us: int) -> None:
        """Moves the board's microsecond count, to try its wrap at 2**32."""
        self.bench.new_clock_us = clock_us
        self.sleep(0)

    def put_at_start(self) -> bool:
        if self.hands_off:
            return False
        self._drive.reset()
        self._hold(self._nominal_start())
        self.bench.snap, self._needs_homing = 1, True
        for name, draw in self._harness.draws.items():
            self._set("errors", name, draw(self._starts))
        self._lockstep.update_board()
        return True

    def hold_for_release(self) -> None:
        if self.hands_off:
            return
        start, before = self._nominal_start(), self._to_board.copy()
        for name, sigma in self.rig.simulation.start_std.items():
            start[name] = start.get(name, 0.0) + self._starts.normal(0, sigma)
        self._hold(start | dict(self._next_start or {}))
        self._next_start = None
        self._lockstep.update_board()
        encoders = [i for i, wire in enumerate(self._harness.to_board) if wire.kind is Kind.QUADRATURE]
        if counts := np.abs(before - self._to_board)[encoders].max(initial=0):
            self.sleep(counts / HAND_COUNTS_PER_S + 3 * self.rig.dt_s)
        elif not self.board.is_virtual:
            self.sleep(0)

    def _nominal_start(self) -> dict[str, float]:
        return self._harness.believed_start() | self.rig.simulation.start

    def _hold(self, state: Mapping[str, float]) -> None:
        self._motion.restart(state)
        self._outputs[:] = self._motion.outputs_now()
        self._lockstep.is_held = True
        self.bench.max_counts = HAND_COUNTS_PER_S * self.step_s
        self._set("held", "", 1)

    def _let_go(self) -> None:
        self._lockstep.is_held = False
        self.bench.max_counts = self._most_counts
        self._set("held", "", 0)

    def _set(self, what: str, name: str, value: ArrayLike) -> None:
        key, known = f"{what} {name}".strip(), []
        for stepper, values in self._settings.items():
            places = spans(stepper.tape.graph.parameters)
            known += [other.removeprefix(f"{what} ") for other in places if other.startswith(what)]
            if key in places:
                values[places[key]] = value
                stepper.tape.set_parameters(values)
                return
        raise UserError(f"The simulation has no {what} for {name!r}. {suggest(name, known)}")

    def _schedule(self, time_s: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._events, (1e6 * time_s - 0.5, next(self._event_numbers), action))

    def _advance(self, end_us: float, tx_bytes: int) -> None:
        events = self._events
        while events and events[0][0] <= self._now_us:
            self._collect()  # the event may be a fault of the cable
            heapq.heappop(events)[2]()
            end_us = 0  # it may have brought the bytes that a reader waits for
        self._run_board()
        self._coast(min(end_us, events[0][0]) if events else end_us, tx_bytes)
        if self.bench.state != RUNNING or not self._running:
            self._follow(self.bench.state)
        elif self.bench.outrun:
            self._refuse_speed()
        self._lockstep.move()
        self._now_us += self._step_us

    def _coast(self, end_us: float, tx_bytes: int) -> None:
        """Through steps in which the person at the rig has nothing to do, and no byte waits to be sent."""
        state = self.bench.state
        steps = math.ceil(min((end_us - self._now_us) / self._step_us, LONGEST_COAST)) - 1
        is_followed = self._running == (state == RUNNING) and not (self._operator or self._needs_hands(state))
        if steps > 0 and is_followed and self._now_us >= self._booted_us and not self.cable.to_device:
            board = self.emulator.quick_step()
            steps = self._lockstep.coast(
                steps, board, ctypes.addressof(self.bench), calm_ranges(state, tx_bytes)
            )
            self._now_us += steps * self._step_us
            self._check_board()

    def _refuse_speed(self) -> None:
        name = list(self._harness.owners.values())[self.bench.outrun - 1]
        self.bench.outrun = 0
        raise CheckError(
            f"{name} moves more than {self._most_counts / self.step_s:,.0f} counts a second, which the "
            f"{self.board.name} cannot count at {self.rig.rate_hz:g} Hz. Use a coarser encoder or less drive."
        )

    def _follow(self, state: int) -> None:
        """What the person at the rig does about the device's state."""
        if state == RUNNING:
            self._release()
        self._running = state == RUNNING
        self.bench.outrun = 0  # a hand may move the rig at any speed, and the counts catch up
        self._operate(state)

    def _needs_hands(self, state: int) -> bool:
        return state == ARMING and not self.hands_off and bool(self._needs_homing or self.rig.arming.release)

    def _release(self) -> None:
        self._let_go()
        self._running, self._released_us = True, self._now_us
        planned, self._planned = self._planned, []
        for run_time_s, action in planned:
            self.at(run_time_s, action)

    def _operate(self, state: int) -> None:
        if self._needs_hands(state):
            self._operator = self._operator or self._arm_by_hand()
            next(self._operator)
        elif self._operator:
            self._operator = None
            if self.rig.arming.release:
                self.press(self.rig.arming.release, False)

    def _arm_by_hand(self) -> Iterator[None]:
        """Slides each axis to its switch and back, and then works the release switch."""
        for name, sensor in self.rig.sensors.items() if self._needs_homing else ():
            switch = self.rig.sensors.get(sensor.zeroed_by or "")
            if switch and switch.mark is not None:
                index = self._motion.index(self.source(name))
                mark = self._harness.to_plant(name)(switch.mark)
                origin = self._motion.state[index]
                for share in np.sin(np.linspace(0, math.pi, round(2 * HOMING_S / self.step_s))) ** 2:
                    self._motion.state[index] = origin + 1.002 * share * (mark - origin)
                    self._outputs[:] = self._motion.outputs_now()
                    yield
        self._needs_homing = False
        while True:
            for pressed, seconds in ((True, self.rig.arming.rest_s + 0.3), (False, 0.1)):
                if self.rig.arming.release:
                    self.press(self.rig.arming.release, pressed)
                yield from [None] * round((seconds + 3 * self.rig.dt_s) / self.step_s)
