"""Measure scans: planes, profiles, noise, and distances to other scans and to meshes."""
