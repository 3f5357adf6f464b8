"""Trees of rigid links on a fixed base: their files, and their dynamics as graphs."""
