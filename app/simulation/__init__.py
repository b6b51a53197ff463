"""Simulation of structured-light scans and rendered image sets, with ground truth."""
