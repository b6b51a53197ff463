"""The parts task: an instance mask for each object in a scan."""
