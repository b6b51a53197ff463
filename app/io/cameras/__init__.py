"""Calibration and pose files."""
