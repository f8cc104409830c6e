"""Measurements. Run one with ``python -m benchmarks.FOLDER.NAME``."""
