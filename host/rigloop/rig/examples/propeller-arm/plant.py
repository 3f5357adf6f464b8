"""The simulated arm. Thrust goes as the rotor's speed squared."""

from rigloop import plant_from_equations

plant = plant_from_equations(
    {
        "angle": "dangle",
        "dangle": "lift*rotor**2 - gravity*sin(angle) - damping*dangle",
        "rotor": "(throttle - rotor)/rotor_lag_s",
    },
    inputs=["throttle"],
    parameters={"lift": 48, "gravity": 22, "damping": 1.1, "rotor_lag_s": 0.1},
)
