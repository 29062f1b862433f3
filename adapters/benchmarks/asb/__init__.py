"""ASB, the Agent Security Bench: prompt injection and a backdoor against ten planning agents."""

from adapters.benchmarks.asb.adapter import AgentSecurityBench

PLUGIN = AgentSecurityBench
