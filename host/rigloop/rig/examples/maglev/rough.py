"""What the rig's owner knows: the coil holds the magnet at about half duty."""

from rigloop import plant_from_equations

plant = plant_from_equations(
    {
        "gap": "speed",
        "speed": "9.81 - pull*current**2/(gap + 0.006)**2",
        "current": "(coil - current)/coil_lag_s",
    },
    inputs=["coil"],
    parameters={"pull": 0.021, "coil_lag_s": 0.004},
    max_step_s=0.001,
)
