"""Dynamixel and Feetech servos on a USB adapter, as a rig whose loop runs on the host."""
