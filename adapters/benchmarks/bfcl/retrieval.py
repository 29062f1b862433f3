"""Each query's shortlist under a setting such as `bm25-10`."""

import re
from contextlib import closing

from marshmallow import ValidationError

from adapters.benchmarks.bfcl.catalog import Catalog
from adapters.checkout import version_of
from adapters.children import Child
from veto_core.encoder import LIBRARIES, MINILM, MODEL_FILES, TOKENIZER_FILE, encoder_files
from veto_core.errors import suggest
from veto_core.extras import require_extra
from veto_core.formats.files import user_path

FULL = "full"
SHORTLISTS = tuple(f"{retriever}-{k}" for retriever in ("bm25", "minilm") for k in (5, 10, 20))
DEFAULT_EMBEDDER = MINILM

_SHORTLIST = re.compile(r"(bm25|minilm)-([1-9][0-9]{0,3})")
_LIBRARIES = {"bm25": ("bm25s",), "minilm": LIBRARIES}


def check_setting(setting: str) -> None:
    if setting != FULL and not _SHORTLIST.fullmatch(setting):
        raise ValidationError(
            f'"{setting}" is not a setting: write full, bm25-K or minilm-K. '
            f"{suggest(setting, (FULL, *SHORTLISTS))}"
        )


def embedder_identity(embedder: str) -> str:
    """A hub's name, or what a folder holds, since a folder may move."""
    folder = user_path(embedder)
    if not folder.is_dir():
        return embedder
    return str(version_of(folder, (*MODEL_FILES, TOKENIZER_FILE))["content"])


class Retrievers:
    def __init__(self, catalog: Catalog, embedder: str, place: str) -> None:
        self._catalog = catalog
        self._embedder = embedder
        self._place = f"{place}.embedder"
        self._rankings: dict[str, dict[str, list[str]]] = {}

    def shortlist(self, setting: str, query: str) -> list[str] | None:
        """BFCL's names of the functions, best first. None is the whole catalog."""
        if setting == FULL:
            return None
        retriever, _, k = setting.partition("-")
        if retriever not in self._rankings:
            self._rankings[retriever] = self._rank(retriever)
        return self._rankings[retriever][query][: int(k)]

    def _rank(self, retriever: str) -> dict[str, list[str]]:
        require_extra("bfcl", _LIBRARIES[retriever], f"BFCL's {retriever} retriever")
        functions, queries = self._catalog.functions, self._catalog.queries
        request = {
            "functions": [[name, own.get("description", "")] for name, own in functions.items()],
            "queries": [query.text for query in queries.values()],
        } | (encoder_files(self._embedder, self._place)._asdict() if retriever == "minilm" else {})
        with closing(Child(f"{__package__}.rankers")) as child:
            orders = child.request(request)
        names = list(functions)
        return {
            query: [names[index] for index in order]
            for query, order in zip(queries, orders, strict=True)
        }
