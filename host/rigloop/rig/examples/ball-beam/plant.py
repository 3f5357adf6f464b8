"""The simulated ball. Rolling leaves it 5/7 of gravity."""

from rigloop import plant_from_equations

plant = plant_from_equations(
    {
        "position": "speed",
        "speed": "5/7*9.81*sin(linkage*arm + tilt_rad) - drag*speed",
        "arm": "(horn - arm)/servo_lag_s",
    },
    inputs=["horn"],
    parameters={"linkage": 0.12, "tilt_rad": 0.002, "drag": 0.25, "servo_lag_s": 0.05},
)
