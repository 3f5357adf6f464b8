"""The simulated tanks, in cm. They drain by Torricelli's law."""

from rigloop import plant_from_equations

plant = plant_from_equations(
    {
        "left": "fill*left_pump - drain*sqrt(Max(left, 1e-6)) - link*(left - right)",
        "right": "fill*right_pump - drain*sqrt(Max(right, 1e-6)) + link*(left - right)",
    },
    inputs=["left_pump", "right_pump"],
    parameters={"fill": 1.1, "drain": 0.12, "link": 0.03},
)
