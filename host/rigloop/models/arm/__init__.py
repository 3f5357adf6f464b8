"""Identifies an arm whose geometry is known: its inertias, rotors, motor gains and friction."""
