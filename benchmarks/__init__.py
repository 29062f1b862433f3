"""Measurements of vetobench itself. Run each with `python -m benchmarks.NAME`."""
