"""General utilities: atomic writes, parallel jobs and memory settings."""
