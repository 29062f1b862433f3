"""BM25 and the embedder, in a child, so that no long-lived process holds their libraries."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adapters.children import serve
from veto_core.encoder import Encoder, EncoderFiles
from veto_core.formats.jsonio import Json


def rank(request: Json) -> list[list[int]]:
    """For each query, the functions by their index, best first. A tie goes to the earlier."""
    documents = [f"{_words(name)}: {description}" for name, description in request["functions"]]
    if "model" in request:
        encoder = Encoder(EncoderFiles(request["model"], request["tokenizer"]))
        vectors = np.array([encoder.encode(text) for text in documents + request["queries"]])
        scores = vectors[len(documents) :] @ vectors[: len(documents)].T
    else:
        scores = _bm25(documents, request["queries"])
    order: list[list[int]] = np.argsort(-scores, axis=1, kind="stable").tolist()
    return order


def _words(name: str) -> str:
    return re.sub(r"[._]+", " ", name)


def _bm25(documents: list[str], queries: list[str]) -> NDArray[Any]:
    import bm25s

    def terms(texts: list[str]) -> Any:
        return bm25s.tokenize(texts, stopwords="en", return_ids=False, show_progress=False)

    index = bm25s.BM25(k1=1.5, b=0.75, method="lucene")
    index.index(terms(documents), show_progress=False)
    nothing = np.zeros(len(documents))
    return np.array([index.get_scores(query) if query else nothing for query in terms(queries)])


if __name__ == "__main__":
    serve(rank)
