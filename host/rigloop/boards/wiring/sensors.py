"""Each kind of sensor's calls of its driver, and how it gets its zero."""

from rigloop.boards.attitude import GYRO_COUNTS_PER_RAD_S
from rigloop.boards.wiring.code import Wiring, affine
from rigloop.rig.sensors import (
    Analog,
    AnySensor,
    As5600,
    Counting,
    CustomSensor,
    Encoder,
    Imu,
    Scalar,
    Steps,
    Switch,
    Tachometer,
)
from rigloop_codegen.backends.c.text import identifier, literal

REST_COUNTS = 6.5
AS5600_BITS = 12


def wire_sensor(code: Wiring, name: str, sensor: AnySensor) -> None:
    i, pins = code.program.index[sensor.channels(name)[0].name], code.pins(sensor)
    if isinstance(sensor, Scalar) and sensor.rest:
        code.rests[i] = sensor.rest
    match sensor:
        case Encoder():
            reading = f"rl_encoder_read(&{_on_edges(code, 'encoder', i, pins)})"
            code.start.append(f"counter_{i}.raw = {reading};")
            _count(code, i, name, sensor, reading)
        case Analog():
            _count(code, i, name, sensor, f"rl_analog_read({pins[0]}, {sensor.bits})")
        case Steps():
            stepper = f"stepper_{code.program.index[sensor.actuator]}"
            _count(code, i, name, sensor, f"rl_stepper_read(&{stepper})", exact_speed=f"{stepper}.speed")
        case As5600():
            _as5600(code, i, name, sensor)
        case Tachometer():
            _scale(code, i, sensor, f"rl_tachometer_read_hz(&{_on_edges(code, 'tachometer', i, pins)})")
        case Switch():
            code.start.append(f"rl_pin_input({pins[0]});")
            code.read.append(f"rl_values[{i}] = {'' if sensor.invert else '!'}rl_pin_read({pins[0]});")
        case Imu():
            _imu(code, i, name, sensor)
        case CustomSensor():
            hook = code.hooks.sensors[name] = identifier("read", name, code.hooks.sensors.values())
            code.default_hooks.append(f"float {hook}(void) {{ return NAN; }}")
            _scale(code, i, sensor, f"rl_custom_read({code.program.probes[name]}, {hook})")


def _on_edges(code: Wiring, kind: str, i: int, pins: list[str]) -> str:
    part = code.declare(kind, i)
    code.declarations.append(f"static void on_edge_{i}(void) {{ rl_{kind}_on_edge(&{part}); }}")
    code.start.append(f"rl_{kind}_start(&{part}, {', '.join(pins)}, on_edge_{i});")
    return part


def _scale(code: Wiring, i: int, sensor: Scalar, reading: str) -> None:
    value = affine(reading, sensor.sign * sensor.scale, sensor.sign * sensor.offset)
    code.read.append(f"rl_values[{i}] = {value};")


def _imu(code: Wiring, i: int, name: str, imu: Imu) -> None:
    stage, part = code.program.attitudes[name], code.declare("imu", i)
    *counts, moving = stage.inputs
    code.rests |= dict.fromkeys(counts[3:], imu.rest * GYRO_COUNTS_PER_RAD_S)
    code.read += [
        f"rl_imu_result result_{i} = rl_imu_read(&{part}, {imu.address:#x}, rl_values + {counts[0]});",
        f"rl_values[{moving}] = moving;",
        f"if (result_{i} == RL_IMU_LOST) rl_end(RL_REASON_SENSOR_LOST, {i});",
    ]
    code.after_read += [  # it takes an AVR over a millisecond, which must not come between two readings
        f"if (result_{i} == RL_IMU_READ) run_{stage.name}(&{stage.name}, rl_values);",
        "else rl_arming_disturb();",
    ]


def _as5600(code: Wiring, i: int, name: str, sensor: As5600) -> None:
    code.headers.append("drivers/as5600.h")
    code.read += [
        f"uint16_t angle_{i} = counter_{i}.raw;",
        f"if (!rl_as5600_read(&angle_{i})) rl_end(RL_REASON_SENSOR_LOST, {i});",
    ]
    _count(code, i, name, sensor, f"angle_{i}", AS5600_BITS)
    if not sensor.zero:  # it is absolute within a turn, and the turn nearest to [start] is meant
        start, turn = code.rig.start.get(name, 0), sensor.sign * sensor.scale * 2**AS5600_BITS
        counts = f"{2**AS5600_BITS} * floorf(({literal(start)} - rl_values[{i}]) / {literal(turn)} + 0.5f)"
        code.zero.append(f"if (first) rl_counter_shift(&counter_{i}, {counts}), show_{i}();")


def _count(
    code: Wiring, i: int, name: str, sensor: Counting, reading: str, bits: int = 16, exact_speed: str = ""
) -> None:
    gain, counter = sensor.sign * code.rig.scale_of(sensor), code.declare("counter", i)
    start = code.rig.start.get(name, sensor.sign * sensor.offset)
    position = affine(
        f"rl_counter_position(&{counter})", gain, start if sensor.zero else sensor.sign * sensor.offset
    )
    speed = affine(exact_speed, gain) if exact_speed else affine(f"{counter}.change", gain * code.rig.rate_hz)
    shown = f"rl_values[{i}] = {position};" + f" rl_values[{i + 1}] = {speed};" * bool(sensor.speed)
    code.declarations.append(f"static void show_{i}(void) {{ {shown} }}")
    code.read += [f"rl_counter_follow(&{counter}, {reading}, {bits});", f"show_{i}();"]
    if sensor.zero:
        code.rests.setdefault(i, REST_COUNTS * abs(gain))
        shift = f"rl_counter_shift(&{counter}, by / {literal(gain)}); show_{i}();"
        code.declarations.append(f"static void shift_{i}(float by) {{ {shift} }}")
        _zero(code, i, name, sensor.zero, start)


def _zero(code: Wiring, i: int, name: str, zero: str, start: float) -> None:
    if zero in ("rest", "each_run"):
        shift = f"shift_{i}({literal(start)} - at_rest[{list(code.rests).index(i)}]);"
        code.zero.append(f"if (first) {shift}" if zero == "rest" else shift)
        return
    reference, value = code.rig.sensors[zero], f"rl_values[{code.program.index[zero]}]"
    if not isinstance(reference, Switch):
        code.zero.append(f"if (first) shift_{i}({value} - rl_values[{i}]);")
        return
    code.declarations.append(f"static bool homed_{i}, was_open_{i};")
    code.after_read += [
        f"if (!homed_{i} && was_open_{i} && {value} != 0) {{",
        f"    shift_{i}({literal(reference.at or 0)} - rl_values[{i}]);",
        f"    homed_{i} = true;",
        "}",
        f"was_open_{i} = {value} == 0;",
    ]
    code.forget.append(f"homed_{i} = false;")
    code.homed.append(f"homed_{i} && was_open_{i}")
    if ends := code.rig.limits.get(name):
        code.homed.append(f"rl_values[{i}] >= {literal(ends[0])} && rl_values[{i}] <= {literal(ends[1])}")
