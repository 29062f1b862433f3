"""Benchmarks: list the cases, run one episode, label it."""
