"""Networks, geometry and training. These modules take and return arrays, and use no files or project state."""
