"""AgentDyn: open-ended tasks under prompt injection, played in its own fork of AgentDojo."""

from adapters.benchmarks.agentdyn.adapter import AgentDyn

PLUGIN = AgentDyn
