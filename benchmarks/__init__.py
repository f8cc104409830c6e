"""Measurements of accuracy, speed and memory. Run a module with ``python -m benchmarks.NAME``."""
