"""The parts of `check_mtp2`: exact minors, orders of levels, witnesses and densities."""
