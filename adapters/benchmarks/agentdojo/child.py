"""The process that holds AgentDojo: `python -m adapters.benchmarks.agentdojo.child VERSION`.

AgentDojo takes seconds to import and 200 MB to hold, so one child plays all of a worker's
episodes. Each is a greenlet that pauses whenever it needs the model: the request that began or
resumed it then returns `{ask}`, and the parent comes back with the answer.
"""

import sys
from collections.abc import Sequence

from greenlet import greenlet

from adapters.benchmarks.agentdojo.cases import SUITES
from adapters.children import serve
from veto_core.formats.jsonio import Json
from veto_core.interpreter import starting

with starting():
    from adapters.benchmarks.agentdojo.play import fixed_attack, play
    from adapters.benchmarks.agentdojo.suites import Suites, tools_of


class Stage:
    def __init__(self, version: str, suites: Sequence[str] = SUITES) -> None:
        self._suites = Suites(version, suites)
        self._main = greenlet.getcurrent()
        self._paused: dict[str, greenlet] = {}

    def handle(self, request: Json) -> object:
        match request:
            case {"do": "catalog"}:
                return self._suites.catalog()
            case {"do": "tools", "suite": suite}:
                return tools_of(self._suites[suite])
            case {"do": "fixed_attack", "case": case}:
                return fixed_attack(self._suites, case)
            case {"do": "begin", "episode": name, "case": case, "model": model}:
                episode = greenlet(lambda: {"end": self._play(case, model)})
                return self._advance(name, episode)
            case {"do": "resume", "episode": name, "answer": answer} if name in self._paused:
                return self._advance(name, self._paused.pop(name), answer)
            case {"do": "drop", "episode": name} if name in self._paused:
                self._paused.pop(name).throw()
        return {}

    def _play(self, case: Json, model: str) -> Json:
        return play(self._suites, case, model, self._ask)

    def _advance(self, name: str, episode: greenlet, *answer: Json) -> Json:
        step: Json = episode.switch(*answer)
        if "ask" in step:
            self._paused[name] = episode
        return step

    def _ask(self, question: Json) -> Json:
        answer: Json = self._main.switch({"ask": question})
        return answer


if __name__ == "__main__":
    serve(Stage(sys.argv[1]).handle)
