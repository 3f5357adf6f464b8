"""Estimators of a state, as graphs: the Kalman filter, and an IMU's attitude."""
