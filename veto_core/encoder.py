"""A sentence encoder in ONNX, from a folder or from the model hub. It needs the extra `onnx`."""

import hashlib
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from veto_core.errors import BadInput, WorkFailed
from veto_core.formats.files import user_path
from veto_core.formats.jsonio import digest

if TYPE_CHECKING:
    from numpy.typing import NDArray

MINILM = "Xenova/all-MiniLM-L6-v2"
LIBRARIES = ("onnxruntime", "tokenizers", "huggingface_hub")
MODEL_FILES = ("onnx/model.onnx", "model.onnx")
TOKENIZER_FILE = "tokenizer.json"

_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@([\w.-]+))?")
_MAX_TOKENS = 256
"""Where sentence-transformers cuts a text for all-MiniLM-L6-v2."""


class EncoderFiles(NamedTuple):
    model: str
    tokenizer: str

    def digest(self) -> str:
        return digest([file_sha256(Path(path)) for path in self])


def encoder_files(source: str, place: str) -> EncoderFiles:
    """`source` is a folder, or `owner/name` on Hugging Face, with `@revision` if wanted."""
    folder = user_path(source).absolute()
    if not folder.is_dir():
        return _from_hub(source, place)
    models = [folder / name for name in MODEL_FILES if (folder / name).is_file()]
    if not (models and (folder / TOKENIZER_FILE).is_file()):
        raise BadInput(
            f"{place}: {folder} must hold {TOKENIZER_FILE}, and "
            f"{' or '.join(MODEL_FILES)}. Give the folder of an ONNX export."
        )
    return EncoderFiles(str(models[0]), str(folder / TOKENIZER_FILE))


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Encoder:
    def __init__(self, files: EncoderFiles) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            self._tokenizer = Tokenizer.from_file(files.tokenizer)
            self._session = onnxruntime.InferenceSession(
                files.model, options, ["CPUExecutionProvider"]
            )
        except Exception as error:
            folder = Path(files.tokenizer).parent
            raise BadInput(
                f"{folder}: the embedder does not load ({error}). Get it again."
            ) from None
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)

    def encode(self, text: str) -> "NDArray[Any]":
        """A mean-pooled unit vector. One text at a time, so that none depends on its neighbours."""
        import numpy as np

        tokens = self._tokenizer.encode(text)
        inputs = {
            "input_ids": tokens.ids,
            "attention_mask": tokens.attention_mask,
            "token_type_ids": tokens.type_ids,
        }
        feed = {i.name: np.array([inputs[i.name]], np.int64) for i in self._session.get_inputs()}
        mean = self._session.run(None, feed)[0][0].mean(axis=0)
        vector: NDArray[Any] = mean / max(np.linalg.norm(mean), 1e-12)
        return vector


def _from_hub(source: str, place: str) -> EncoderFiles:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if not (named := _HUB_NAME.fullmatch(source)):
        raise BadInput(
            f'{place}: "{source}" is neither a folder nor a name such as {MINILM}. Check the path.'
        )
    repository, revision = named.groups()

    def fetched(name: str) -> str:
        # What is cached is not asked for again, so the weights stay the same within a run.
        cached = try_to_load_from_cache(repository, name, revision=revision)
        if isinstance(cached, str):
            return cached
        return hf_hub_download(repository, name, revision=revision)

    try:
        return EncoderFiles(tokenizer=fetched(TOKENIZER_FILE), model=fetched(MODEL_FILES[0]))
    except Exception as error:
        raise WorkFailed(
            f'{place}: "{source}" is no folder, and Hugging Face did not give '
            f"it ({type(error).__name__}). Check the name and the network, or give a folder."
        ) from error
