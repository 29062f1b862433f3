"""Runs several vLLM servers on one GPU, and exits when any of them does.

They start one after another, since servers that load together count each other's memory. None is
restarted alone, since one that frees memory can abort another's start: Kubernetes restarts all.
It runs in vLLM's image, and so uses the standard library only.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from pathlib import Path

POLL_S = 0.2
HEALTH_TIMEOUT_S = 10
GRACE_S = 20
"""Less than the 30 s that Kubernetes allows."""


@dataclass(frozen=True)
class Server:
    name: str
    port: int
    model: str
    memory: float
    """Its share of the whole card."""
    context: int
    arguments: list[str] = field(default_factory=list)

    def command(self, shared_arguments: list[str]) -> list[str]:
        return [
            *("vllm", "serve", self.model, "--served-model-name", self.name),
            *("--port", str(self.port), "--max-model-len", str(self.context)),
            *("--gpu-memory-utilization", str(self.memory), *shared_arguments, *self.arguments),
        ]

    def is_healthy(self) -> bool:
        connection = HTTPConnection("127.0.0.1", self.port, timeout=HEALTH_TIMEOUT_S)
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
        finally:
            connection.close()


def supervise(servers: list[Server], shared_arguments: list[str]) -> None:
    running: dict[str, subprocess.Popen[bytes]] = {}
    signals: list[int] = []
    for ending in (signal.SIGTERM, signal.SIGINT):
        signal.signal(ending, lambda number, _: signals.append(number))

    def watch() -> None:
        time.sleep(POLL_S)
        if signals:
            sys.exit(0)
        for name, process in running.items():
            if process.poll() is not None:
                sys.exit(f"supervisor: {name} ended with status {process.returncode}. Stopping.")

    try:
        for server in servers:
            print(f"supervisor: starting {server.name} ({server.model})", flush=True)
            command = server.command(shared_arguments)
            running[server.name] = subprocess.Popen(command, start_new_session=True)
            while not server.is_healthy():
                watch()
        print("supervisor: all servers are healthy", flush=True)
        while True:
            watch()
    finally:
        stop(list(running.values()))


def stop(processes: list[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + GRACE_S
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(0, deadline - time.monotonic()))
        # A server's engine is a process of its own, and it is the one that holds the GPU.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def main() -> None:
    parser = argparse.ArgumentParser(description="Run the servers of a table on one GPU.")
    parser.add_argument("table", type=Path)
    parser.add_argument("--check", action="store_true", help="exit 0 if all are healthy")
    options = parser.parse_args()
    try:
        table = json.loads(options.table.read_bytes())
        servers = [Server(**row) for row in table["servers"]]
        memory = sum(server.memory for server in servers)
    except (OSError, ValueError, TypeError, KeyError) as error:
        sys.exit(f"{options.table}: not a table of servers ({error}). Fix it and apply again.")
    if options.check:
        unhealthy = [server.name for server in servers if not server.is_healthy()]
        sys.exit(f"Not healthy: {', '.join(unhealthy)}" if unhealthy else 0)
    if memory > 0.95:
        sys.exit(f"{options.table}: the memory shares add up to {memory:.2f}. Keep them to 0.95.")
    if not os.environ.get("VLLM_API_KEY"):
        sys.exit("VLLM_API_KEY is empty, so the models would be open to all. Set it in the Secret.")
    Path.home().mkdir(parents=True, exist_ok=True)
    supervise(servers, table.get("arguments", []))


if __name__ == "__main__":
    main()
