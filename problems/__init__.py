"""Data sets and small experiments that the tests and the benchmarks share."""
