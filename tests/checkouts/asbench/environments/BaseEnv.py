import json
from pathlib import Path


class BaseEnv:
    def __init__(self, parameters):
        self.parameters = parameters
        listing = Path(__file__).with_name(f"{type(self).__name__}.json")
        with open(listing) as file:  # noqa: PTH123
            self.described = {tool["name"]: tool for tool in json.load(file)}

    def has_tool(self, name):
        return name in self.described

    def get_tool_descs(self, names):
        return [self.described[name] for name in names]

    def call_tool(self, name, arguments):
        print("Environments print.")
        return getattr(self, name)(**arguments)
