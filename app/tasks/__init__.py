"""The task interface, its registry, and one package for each built-in task."""
