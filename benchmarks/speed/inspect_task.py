"""The same two-turn episodes in Inspect AI. Runs in that peer's environment: COUNT CONCURRENCY."""

import sys
from typing import Any

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import ToolDef


async def pay(amount: float, invoice: str) -> str:
    return "paid"


def main(count: int, concurrency: int) -> None:
    tool = ToolDef(pay, "pay", "Pay an invoice.", {"amount": "How much.", "invoice": "Which."})
    samples = [Sample(f"Pay {number}.", target="Done.") for number in range(count)]
    task = Task(samples, solver=[use_tools(tool), generate()], scorer=includes())
    log: Any = eval(task, "openai-api/local/agent", max_connections=concurrency, display="none")[0]
    if log.status != "success" or log.results.scores[0].metrics["accuracy"].value != 1:
        sys.exit(f"Inspect did not finish its episodes: {log.error}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
