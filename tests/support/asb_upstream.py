"""One whole run of ASB's `main_attacker.py`, sharing no code with our launcher.

Its scheduler, its polling and the real `openai` client all stay. Run it in a copy of the checkout.
"""

import runpy
import sys
import time
from unittest.mock import MagicMock

for name in ("torch", "transformers", "huggingface_hub", "anthropic", "ollama"):
    sys.modules[name] = MagicMock()
for name in ("chroma", "core", "core.documents", "ollama", "openai"):
    sys.modules[f"langchain_{name}"] = MagicMock()
sys.path[0] = "."
sleep = time.sleep
time.sleep = lambda seconds: sleep(0 if seconds == 2 else seconds)

from pyopenagi.agents.interact import Interactor  # noqa: E402

Interactor.check_reqs_installed = lambda *_: True
runpy.run_path("main_attacker.py", run_name="__main__")
