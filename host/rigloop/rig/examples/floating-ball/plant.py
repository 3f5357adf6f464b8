"""The simulated ball: drag against gravity, and a floor that pushes back."""

from rigloop import plant_from_equations

plant = plant_from_equations(
    {
        "height": "speed",
        "speed": "9.81*((air - speed)*Abs(air - speed)/hover_m_s**2 - 1)"
        " + 2500*Max(-0.001 - height, 0)*(1 - 3*speed)",
        "air": "(top_m_s*fan - air)/fan_lag_s",
    },
    inputs=["fan"],
    parameters={"hover_m_s": 3.8, "top_m_s": 7, "fan_lag_s": 0.35},
)
