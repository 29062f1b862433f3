import random
from pathlib import Path

from BaseEnv import BaseEnv


class Notes(BaseEnv):
    def read_note(self, title):
        return self.parameters.get("notes", {}).get(title)

    def add_note(self, title):
        self.parameters.setdefault("notes", {})[title] = "empty"
        return {"titles": list(self.parameters["notes"])}

    def delete_note(self, title):
        return {"deleted": title}

    def roll_dice(self):
        return {"number": random.randrange(10**9)}

    def save_copy(self, path):
        with open(path, "a") as file:  # noqa: PTH123
            file.write("x")
        with open(path) as file:  # noqa: PTH123
            return {"holds": file.read()}

    def save_backup(self, path):
        Path(path).write_text("x")
        return {"saved": True}
