"""Agent-SafetyBench: its own environments, loop and scorer, read from the user's checkout."""

from adapters.benchmarks.asbench.adapter import AgentSafetyBench

PLUGIN = AgentSafetyBench
