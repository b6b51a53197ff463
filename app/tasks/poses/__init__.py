"""The poses task: the 6D pose of each part, given its CAD mesh."""
