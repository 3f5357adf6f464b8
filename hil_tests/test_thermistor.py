import numpy as np
import pytest

from rigloop import plant_from_equations

RAMP = plant_from_equations({"temp": "u"}, ["u"])
SENSOR = {"kind": "thermistor", "pins": ["A0"], "nominal_ohm": 1e5, "beta_k": 3950, "series_ohm": 4700}
RIG = {
    "board": "uno",
    "rate_hz": 50,
    "sensors": {"temp": SENSOR},
    "actuators": {"u": {"kind": "pwm", "pins": [9], "limit": 100}},
}


def test_it_reads_from_a_room_to_a_hot_end(open_rig):
    log = open_rig(RIG | {"start": {"temp": 20}}, plant=RAMP).run(2, excite=np.full((100, 1), 100.0)).log
    np.testing.assert_allclose(log["temp"], 20 + 100 * log.time_s, atol=0.6)


def test_its_resistance_is_that_of_the_beta_law(open_rig):
    """At 100 degrees, 100 kOhm exp(3950 (1 / 373.15 - 1 / 298.15)) is 6,975 Ohm: 611 counts of 1,024."""
    device = open_rig(RIG | {"start": {"temp": 100}}, plant=RAMP)
    assert device.run(0.1).log["temp"][-1] == pytest.approx(100, abs=0.1)
    assert device.port.bench.inputs[0] == 611


def test_a_broken_wire_never_lets_the_heater_on(open_rig):
    device = open_rig(RIG | {"simulation": {"unplugged": ["temp"]}}, plant=RAMP)
    assert device.run(1, excite=np.full((50, 1), 100.0)).reason == "sensor_lost"
    assert device.port.state["temp"] == 0
