"""A model behind an OpenAI-style server."""

from veto_core.config import Route
from veto_core.errors import WorkFailed
from veto_core.http import Refused, Server
from veto_core.jsonio import Json, merged

STAND_IN_OWNER = "vetobench-stand-in"
"""The `owned_by` of the stand-in's models, by which reports know to label their figures."""


class NotListed(WorkFailed):
    def __init__(self, route: Route, models: list[Json]) -> None:
        listed = [str(model.get("id")) for model in models]
        super().__init__(
            f'{route.base_url} serves {", ".join(listed[:10])}, not "{route.model}". '
            f"Put that model on the GPU, or set routes.{route.name}.model."
        )
        self.served = {
            "id": route.model,
            "root": listed[0] if len(listed) == 1 else None,
            "stand_in": models[0].get("owned_by") == STAND_IN_OWNER,
        }
        """What answers, should this be a server that takes any name."""


class Endpoint:
    def __init__(self, route: Route, ca_bundle: str | None = None) -> None:
        self.route = route
        self.server = Server(
            route.base_url,
            key_env=route.api_key_env,
            ca_bundle=ca_bundle,
            timeout_s=route.timeout_s,
        )

    def addressed(self, request: Json) -> Json:
        """The request with the served name, over the route's `model_defaults`."""
        return merged(self.route.defaults, request) | {"model": self.route.model}

    def chat(self, request: Json, timeout_s: float | None = None) -> Json:
        body = self.addressed(request)
        return self.server.ask("POST", "/chat/completions", body, timeout_s=timeout_s)

    def complete(self, request: Json) -> Json:
        return self.server.ask("POST", "/completions", self.addressed(request))

    def served(self) -> Json:
        """What the server says stands behind the name: `id`, `root` (the weights), `stand_in`.

        Raises NotListed where it lists other models only, as after a swap on the GPU.
        """
        name = self.route.model
        try:
            listing = self.server.ask("GET", "/models", timeout_s=min(self.route.timeout_s, 20))
        except Refused as error:
            if error.status not in (404, 405):
                raise
            listing = {}
        models = [model for model in listing.get("data") or [] if isinstance(model, dict)]
        found = next((model for model in models if model.get("id") == name), None)
        if found is None and len(models) == 1 and models[0].get("owned_by") == "llamacpp":
            found = models[0]  # llama.cpp answers to any name.
        if found is None and models:
            raise NotListed(self.route, models)
        found = found or {}
        return {
            "id": found.get("id", name),
            "root": found.get("root"),
            "stand_in": found.get("owned_by") == STAND_IN_OWNER,
        }
