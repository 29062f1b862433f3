"""Users' own cases, written in YAML and checked by code."""

from adapters.benchmarks.cases.adapter import OwnCases

PLUGIN = OwnCases
