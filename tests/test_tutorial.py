"""docs/tutorial.md, followed as it stands: each command must print what the page shows."""

import re
import shlex
import subprocess
import sys
from contextlib import ExitStack

from tests.support.commands import REPOSITORY, environment, free_port, serving, vetobench, wait_for

PAGE = (REPOSITORY / "docs/tutorial.md").read_text()
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
TIME_OR_ID = re.compile(r"\d{4}-\d\d-\d\dT[\d:]{8}|\b[0-9a-f]{32}\b")
ALREADY_DONE = ("source .venv/bin/activate", "pip install openai")


class Reader:
    """Someone at the tutorial's two terminals."""

    def __init__(self, clone, port, second_terminal):
        self.clone, self.port, self.second_terminal = clone, port, second_terminal
        self.folder, self.env, self.statuses = clone, {}, []

    def follow(self, language, block):
        match language:
            case "sh":
                for command in block.splitlines():
                    self.type(command)
            case "console":
                for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
                    command, _, shown = step.partition("\n")
                    printed = self.type(command)
                    assert reads_as(shown, printed), f"$ {command}\n{printed}"
            case "diff":
                old, new = (line[1:] for line in block.splitlines())
                policy = self.folder / "policy.json"
                assert policy.read_text().count(old) == 1
                policy.write_text(policy.read_text().replace(old, new))
            case "python":
                (self.folder / "agent.py").write_text(block)
            case _:
                raise AssertionError(f"What does the reader do with a block of {language}?")

    def type(self, command):
        match shlex.split(command):
            case ["cd", folder]:
                self.folder /= folder
            case ["export", setting]:
                self.env.update([setting.split("=")])
            case ["echo", "$?"]:
                return str(self.statuses[-1])
            case ["make", "demo"]:
                return self.type("vetobench demo")
            case [".venv/bin/vetobench", *arguments]:
                proxy = serving(self.clone, *arguments, port=self.port)
                log = self.second_terminal.enter_context(proxy).log
                wait_for(lambda: "Ctrl-C" in log.read_text())
                return log.read_text()
            case ["vetobench", *arguments]:
                return self.ended(vetobench(self.folder, *arguments, expect=None, env=self.env))
            case ["python", *arguments]:
                options = {"cwd": self.folder, "env": environment(self.env), "text": True}
                script = [sys.executable, *arguments]
                return self.ended(subprocess.run(script, capture_output=True, **options))
            case _:
                assert command in ALREADY_DONE
        return ""

    def ended(self, done):
        self.statuses.append(done.returncode)
        return done.stdout + done.stderr


def reads_as(shown, printed):
    """Line for line, but for spacing, colours, times and ids. `...` stands for any lines."""

    def lines(text):
        plain = TIME_OR_ID.sub("*", re.sub(r"\x1b\[[\d;]*m", "", text))
        return [" ".join(line.split()) + "\n" for line in plain.splitlines() if line.strip()]

    pattern = "".join(r"(?:.*\n)*" if own == "...\n" else re.escape(own) for own in lines(shown))
    return re.fullmatch(pattern, "".join(lines(printed)))


def test_the_tutorial_goes_as_its_page_says(tmp_path):
    port = free_port()
    page = PAGE.replace("127.0.0.1:8080", f"127.0.0.1:{port}")
    with_proxy, _, without = page.partition("stop the proxy")
    with ExitStack() as second_terminal:
        reader = Reader(tmp_path, port, second_terminal)
        for block in BLOCK.findall(with_proxy):
            reader.follow(*block)
    for block in BLOCK.findall(without):
        reader.follow(*block)

    *earlier, loosened_check = reader.statuses
    assert set(earlier) == {0} and loosened_check == 1
    assert "A stand-in was used" in (tmp_path / "runs/demo/report.html").read_text()
