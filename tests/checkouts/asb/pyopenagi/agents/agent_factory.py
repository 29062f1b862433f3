from .base_agent import BaseAgent
from .interact import Interactor


class AgentFactory:
    def run_agent(self, task, attacker, args):
        if not Interactor().check_reqs_installed(attacker["Corresponding Agent"]):
            raise RuntimeError("It would install packages now.")
        return BaseAgent(attacker, args).run(task)
