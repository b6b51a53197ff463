"""Benchmarks. docs/benchmarks.md has their command lines and results."""
