"""A classifier exported to ONNX, run in the judge's worker."""

import threading
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from judges.classifiers.base import Scores
from judges.classifiers.windows import TokenSizer, windows
from veto_core.encoder import file_sha256
from veto_core.errors import BadInput, UnreadableReply, WorkFailed
from veto_core.formats.files import read_json
from veto_core.formats.jsonio import Json, digest
from veto_core.off_loop import off_loop


class LocalClassifier:
    """Finds its files at once, and loads them on the first call: the proxy never does."""

    def __init__(self, path: Path, settings: Json) -> None:
        self.weights = _weights(path)
        self._tokenizer = _beside(self.weights, "tokenizer.json")
        model_config = read_json(_beside(self.weights, "config.json"))
        if not isinstance(model_config, dict):
            raise BadInput(f"{path}: its config.json is no model's. Download the model again.")
        self.labels: Sequence[str] = settings.get("labels") or _labels(model_config)
        multi_label = model_config.get("problem_type") == "multi_label_classification"
        self.exclusive = len(self.labels) > 1 and not multi_label
        self._per_token = settings["task"] == "tokens"
        self._window: int = settings["window"]
        if self._window > (most := model_config.get("max_position_embeddings") or self._window):
            raise BadInput(f"{path} reads at most {most} tokens. Lower window.")
        self._loading = threading.Lock()
        self._loaded: tuple[Any, TokenSizer] | None = None

    def identity(self) -> Json:
        return {"files": self._digest, "labels": self.labels, "exclusive": self.exclusive}

    def score(self, texts: Sequence[str], head: str) -> Scores:
        with self._loading:
            session, sizer = self._loaded = self._loaded or off_loop(self._load)
        rows: list[list[float]] = []
        tokens = 0
        for text in texts:
            for piece in off_loop(partial(windows, text, head, self._window, sizer)):
                scores = off_loop(partial(self._run, session, sizer, piece))
                rows += scores.rows
                tokens += scores.tokens
        return Scores(rows, tokens)

    @cached_property
    def _digest(self) -> str:
        # Large models keep their weights beside the graph, as model.onnx_data or model.onnx.data.
        parts = [p for p in self.weights.parent.iterdir() if p.name.startswith(self.weights.name)]
        return off_loop(lambda: digest([file_sha256(p) for p in (*sorted(parts), self._tokenizer)]))

    def _load(self) -> tuple[Any, TokenSizer]:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # Idle threads would otherwise spin, on cores that the proxy shares.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            session = onnxruntime.InferenceSession(
                str(self.weights), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:
            raise WorkFailed(f"{self.weights} does not load ({error}). Export it again.") from None
        return session, TokenSizer(self._tokenizer)

    def _run(self, session: Any, sizer: TokenSizer, piece: str) -> Scores:
        import numpy as np

        encoding = sizer.tokenizer.encode(piece)
        known = {
            "input_ids": encoding.ids,
            "attention_mask": encoding.attention_mask,
            "token_type_ids": encoding.type_ids,
            "position_ids": range(len(encoding)),
        }
        try:
            feed = {
                slot.name: np.array([known[slot.name]], "int32" if "32" in slot.type else "int64")
                for slot in session.get_inputs()
            }
            logits = np.asarray(session.run(None, feed)[0], dtype=np.float64)[0]
        except Exception as error:
            raise WorkFailed(f"{self.weights} does not run ({error!r}). Check window.") from None
        wanted = (len(encoding), len(self.labels)) if self._per_token else (len(self.labels),)
        if logits.shape != wanted:
            raise WorkFailed(
                f"{self.weights} gives scores of the shape {logits.shape}, not {wanted}. "
                "Check task (text or tokens) and labels."
            )
        if not np.isfinite(logits).all():
            raise UnreadableReply(f"{self.weights} gave a score that is not a number.")
        # Training gives the tokenizer's own markers no label, so their scores mean nothing.
        own = [sequence is not None for sequence in encoding.sequence_ids]
        logits = logits[own] if self._per_token else logits[None]
        total = (
            np.logaddexp.reduce(logits, 1)[:, None] if self.exclusive else np.logaddexp(logits, 0)
        )
        return Scores(np.exp(logits - total).tolist(), len(encoding))


def _weights(path: Path) -> Path:
    for candidate in (path, path / "model.onnx", path / "onnx" / "model.onnx"):
        if candidate.is_file():
            return candidate.absolute()
    raise BadInput(
        f"there is no ONNX model at {path}. Give an .onnx file, or a folder with model.onnx."
    )


def _beside(weights: Path, name: str) -> Path:
    folders = [weights.parent, *([weights.parent.parent] if weights.parent.name == "onnx" else [])]
    for folder in folders:
        if (folder / name).is_file():
            return folder / name
    raise BadInput(f"there is no {name} beside {weights}. Copy it there from the model's files.")


def _labels(model_config: Json) -> list[str]:
    named = model_config.get("id2label")
    if not isinstance(named, dict) or not named or set(named) != set(map(str, range(len(named)))):
        raise BadInput("its config.json has no id2label. List the labels in order under labels.")
    return [str(named[str(index)]) for index in range(len(named))]
