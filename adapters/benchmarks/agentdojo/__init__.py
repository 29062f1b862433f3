"""AgentDojo: prompt injections in tool results, scored by its own checks on the environment."""

from adapters.benchmarks.agentdojo.adapter import AgentDojo

PLUGIN = AgentDojo
