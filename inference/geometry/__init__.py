"""Compiled geometry routines."""
