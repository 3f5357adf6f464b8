"""The simulated block, and its slower sensor."""

from rigloop import plant_from_equations

plant = plant_from_equations(
    {"block": "(rise_k*power + 20 - block)/block_lag_s", "temperature": "(block - temperature)/sensor_lag_s"},
    inputs=["power"],
    parameters={"rise_k": 95, "block_lag_s": 85, "sensor_lag_s": 9},
)
