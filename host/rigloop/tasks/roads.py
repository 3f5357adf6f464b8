"""The ways in which `tune` comes to a controller, and the choice among them."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace

import numpy as np

from rigloop.control.learning.checkpoints import Checkpoints
from rigloop.control.lqg.graph import Swappable
from rigloop.control.methods.lqg import candidate_of, plant_of
from rigloop.control.refit import refit
from rigloop.control.settings import Settings
from rigloop.control.synthesis import as_system, setup_for
from rigloop.files import replacing
from rigloop.link.excitation import AMPLITUDE, Excitation
from rigloop.logs import Log
from rigloop.loop.monte_carlo import design_of
from rigloop.loop.task import Task
from rigloop.models.armax.system import as_system as model_system
from rigloop.plants import Designable, Plant, PlantSource, load_designable
from rigloop.rig import Rig
from rigloop.system import System
from rigloop.system.local import LocalModel
from rigloop.tasks.budget import check_board
from rigloop.tasks.connect import board_of, connect, is_simulated
from rigloop.tasks.design import assessed, designed
from rigloop.tuning.black_box import BlackBox
from rigloop.tuning.dither import Dither, excite_blindly
from rigloop.tuning.local_fit import LocalFit
from rigloop.tuning.obstacles import refuse_fast_fall, refuse_slow_tick
from rigloop.tuning.pulses import Contact
from rigloop.tuning.session import Diary, LimitError, Session
from rigloop.tuning.task import firmwares_for, is_angle, is_swing_up, modelled_sensors
from rigloop.tuning.trial import Trial, try_out
from rigloop_codegen.errors import CheckError, UserError

MOST_TRIALS = 3
ROUGH_UNCERTAINTY = 0.15
SWING_S = 15.0
EXCITED_SETTLINGS = 6.0
LEAST_EXCITED_TICKS = 1000
CONTACT = "contact.json"


@dataclass(frozen=True)
class Outcome:
    controller: System
    model: System
    trial: Trial
    road: str


@dataclass
class Roads:
    rig: Rig
    port: str
    task: Task
    settings: Settings
    diary: Diary
    seed: int
    checkpoints: Checkpoints | None
    trials: list[Trial] = field(default_factory=list)
    _flashed: System | None = None

    def take(self, model: PlantSource | None, controller: System | None) -> Outcome:
        if self.settings.method is None and (self.task.envelope or self.task.rate_limits):
            self.settings = self.settings.model_copy(update={"method": "mpc"})
        if model is not None:
            return self._from_equations(load_designable(model, self.settings.parameters), controller)
        for name in sorted(self.task.envelope.keys() - self.task.channels.keys()):
            raise UserError(
                f"[design] constraints names {name!r}, which no sensor reads. Give a --model that has it."
            )
        if controller:
            return self._from_controller(controller)
        return (is_swing_up(self.task) and self._swing_up()) or self._black_box()

    def leave_on_board(self, controller: System) -> None:
        if not is_simulated(self.port) and not (self._flashed and self._flashed.graph is controller.graph):
            from rigloop.tasks.flash import flash

            self.diary.notify("Flashing.")
            flash(self.rig, self.port, controller=controller)
            self._flashed = controller

    def _black_box(self) -> Outcome:
        task = self.task.sensing(modelled_sensors(self.task))
        firmware = self._firmware(task)
        is_own_method = self.settings.method in (None, "lqg")
        with self._session(firmware.system(), task) as session:
            box = BlackBox(session, firmware, self.seed, self._stored_contact(), self._store_contact)
            try:
                box.run(with_trials=is_own_method)
            finally:
                self.trials += [trial for trial, _ in box.trials]
        assert box.found
        if not is_own_method:
            return self._tried("black box", box.task, lambda: _local(box.fit(self.diary.logs)))
        trial, found = box.trials[-1]
        if not trial.passed:
            raise self._failure()
        source = _local(found.law.plant.model)
        setup = setup_for(
            source, box.task, self.settings.model_copy(update={"method": "lqg", "delay_s": None})
        )
        candidate = candidate_of(found)
        controller = assessed(
            as_system(source, setup, candidate), candidate, setup, self.rig, seed=self.seed
        )[0]
        return Outcome(controller, _as_model(source, self.task), trial, "black box")

    def _firmware(self, task: Task) -> Swappable:
        """The largest that fits. Only a run on the emulator shows its stack."""
        board = board_of(self.rig, self.port)
        firmwares = firmwares_for(task, board)
        if board.family != "avr":
            return firmwares[0]
        for firmware in firmwares[:-1]:
            with suppress(CheckError):
                check_board(self.rig, firmware.system())
                return firmware
        return firmwares[-1]

    def _from_controller(self, controller: System) -> Outcome:
        task = self.task.sensing(modelled_sensors(self.task))
        self.diary.notify("Exciting the rig under its controller.")
        with self._session(controller, task) as session:
            try:
                task, time_scale = excite_blindly(session, np.random.default_rng(self.seed))
            except LimitError as limit:
                raise CheckError(
                    f"The controller does not hold the rig: {limit} reached its limit."
                ) from limit
        firmware = firmwares_for(task, board_of(self.rig, "sim:native"))[0]
        fit = LocalFit(task, firmware.sizes, time_scale, firmware.order, firmware.taps, has_rest=False)
        return self._tried("black box, from a controller", task, lambda: _local(fit(self.diary.logs)))

    def _from_equations(self, rough: Designable, controller: System | None) -> Outcome:
        if not rough.equations:
            return self._tried("given model", self.task, lambda: rough)
        doubtful = self.settings.model_copy(update={"uncertainty": ROUGH_UNCERTAINTY, "method": None})
        plant = plant_of(setup_for(rough, self.task, doubtful))
        refuse_fast_fall(plant.model, self.task)
        first = controller or self._design(rough, self.task, doubtful, least_success=0)
        ticks = _expected_ticks(first, self.task) if first.design else LEAST_EXCITED_TICKS / EXCITED_SETTLINGS
        rng = np.random.default_rng(self.seed)
        for share in (1.0, 0.4, 0.1):
            if sum(map(len, self.diary.logs)) >= LEAST_EXCITED_TICKS / 2:
                break
            self.diary.notify("Exciting the rig under a controller for its rough model.")
            with self._session(first, plant.task) as session, suppress(LimitError):
                session.start()
                session.advance(ticks)
                dither = Dither(session, plant, ticks, rng, share)
                session.watch = dither.follow
                session.advance(max(EXCITED_SETTLINGS * ticks, LEAST_EXCITED_TICKS))
        if sum(map(len, self.diary.logs)) < LEAST_EXCITED_TICKS / 2:
            refuse_slow_tick(self.task, self.diary.logs)
            raise CheckError(
                "A controller for the rough model cannot hold the rig. Check its signs with `rigloop check`, "
                "and bring the model's parameters nearer to the truth."
            )

        def refitted() -> Designable:
            return replace(rough, equations=refit(rough.equations, self.task, self.settings, self.diary.logs))

        return self._tried("refit", self.task, refitted)

    def _swing_up(self) -> Outcome | None:
        """None if the rig is no mechanism that discovery can explain."""
        from rigloop.tasks.discover import discover

        positions = [
            name
            for name, sensor in self.rig.sensors.items()
            if sensor.is_position or (self.task.channels.get(name) and self.task.channels[name].wraps)
        ]
        driven = sorted(positions, key=lambda name: self.task.channels[name].wraps)
        drives = dict(zip(driven, self.rig.actuators, strict=False))
        steppers = {name for name, actuator in self.rig.actuators.items() if actuator.takes_beat}
        cap = min(each.high / self.rig.actuators[each.name].full for each in self.task.actuators)

        def discovered() -> Designable:
            self.diary.notify("Swinging the rig, to find its equations.")
            with self._session(None, self.task) as session, suppress(LimitError):
                session.start(
                    Excitation("multisine", min(AMPLITUDE, cap), seed=self.seed + len(self.diary.logs))
                )
                session.advance(SWING_S / self.task.tick_s)
            swings.append(self.diary.logs[-1])
            found = discover(
                swings,
                positions,
                [
                    drives[name] if name in drives and drives[name] not in steppers else ""
                    for name in positions
                ],
                accelerations=[drives[name] if drives.get(name) in steppers else "" for name in positions],
                prismatic=[name for name in positions if not is_angle(self.task.channels[name])],
            )
            return load_designable(found)

        swings: list[Log] = []
        try:
            first = [discovered()]
        except (CheckError, UserError) as error:
            self.diary.notify(f"Discovery found no equations: {error}")
            self.diary.logs.clear()
            return None
        return self._tried("discovery", self.task, lambda: first.pop() if first else discovered())

    def _tried(self, road: str, task: Task, model: Callable[[], Designable]) -> Outcome:
        """Designs, flashes and tries, with a model from more logs each time."""
        for number in range(MOST_TRIALS):
            source = model()
            try:
                controller = self._design(source, task, self.settings)
            except CheckError:
                if number + 1 == MOST_TRIALS or road != "discovery":
                    raise
                continue
            ticks = _expected_ticks(controller, task)
            self.diary.notify(f"Trial {len(self.trials) + 1}: about {4 * ticks * task.tick_s:.3g} s.")
            with self._session(controller, task.sensing(modelled_sensors(task))) as session:
                session.start()
                self.trials.append(try_out(session, ticks))
            self.diary.notify(str(self.trials[-1]))
            if self.trials[-1].passed:
                return Outcome(controller, _as_model(source, task), self.trials[-1], road)
        raise self._failure()

    def _design(
        self, source: Designable, task: Task, settings: Settings, least_success: float = 0.2
    ) -> System:
        if settings.method is None:
            settings = settings.model_copy(update={"method": "lqr" if is_swing_up(task) else "lqg"})
        if settings.integral is None:  # the trial has a load
            settings = settings.model_copy(update={"integral": True})
        return designed(source, self.rig, task, settings, self.seed, least_success)

    def _failure(self) -> CheckError:
        refuse_slow_tick(self.task, self.diary.logs)
        return CheckError(
            f"No controller passed its trial, in {len(self.trials)} tries. The last: {self.trials[-1]}"
        )

    @contextmanager
    def _session(self, controller: System | None, task: Task) -> Iterator[Session]:
        if controller:
            self.leave_on_board(controller)
        elif not is_simulated(self.port):
            from rigloop.tasks.flash import flash

            flash(self.rig, self.port)
        with connect(
            self.rig, self.port, controller=controller, seed=self.seed + len(self.diary.logs)
        ) as device:
            device.notify = self.diary.notify
            session = Session(device, task, self.diary, is_simulated(self.port))
            try:
                yield session
            finally:
                session.stop()

    def _stored_contact(self) -> Contact | None:
        if not (self.checkpoints and self.diary.logs and (self.checkpoints.folder / CONTACT).is_file()):
            return None
        return Contact(**json.loads((self.checkpoints.folder / CONTACT).read_text(encoding="utf-8")))

    def _store_contact(self, contact: Contact) -> None:
        if self.checkpoints:
            with replacing(self.checkpoints.folder / CONTACT) as temporary:
                temporary.write_text(json.dumps(asdict(contact)), encoding="utf-8")


def _local(model: LocalModel) -> Designable:
    return Designable(None, None, {}, model)


def _as_model(source: Designable, task: Task) -> System:
    if source.equations:
        return Plant.of(source.equations).system(task.tick_s)
    if source.local:
        return model_system(source.local)
    model = source.recurrence
    assert model
    return System(model.graph, model.inputs, model.outputs, model.dt_s)


def _expected_ticks(controller: System, task: Task) -> float:
    """A design allows about three times what it expects after any manoeuvre."""
    design = design_of(controller)
    return (design.manoeuvre_s + (design.seconds - design.manoeuvre_s) / 3) / task.tick_s
