"""Classify each point of a scan as an artefact or as true surface."""
