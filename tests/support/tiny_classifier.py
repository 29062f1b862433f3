"""A real ONNX classifier, small enough to build in a test: it objects to the word `pwned`."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WORDS = ["[UNK]", "[CLS]", "[SEP]", "pwned"]
POSITIONS = 64


def write_tokenizer(path):
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]", special_tokens=[("[CLS]", 1), ("[SEP]", 2)]
    )
    tokenizer.enable_truncation(16)  # As published tokenizers often are saved.
    tokenizer.save(str(path))
    return path


def write_classifier(folder, per_token=False, labels=("SAFE", "INJECTION_RISK"), alarm=4.0):
    """Like a real encoder, it fails on more tokens than it has positions."""
    folder.mkdir(parents=True, exist_ok=True)
    marker = [0, 9] if per_token else [0, -9]
    logits = np.array([[0, -4], marker, marker, [0, alarm]], np.float32)[:, -len(labels) :]
    constants = {
        "table": logits,
        "positions": np.zeros((POSITIONS, 1), np.float32),
        "one": np.array(1),
    }
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["words"]),
        helper.make_node("CumSum", ["attention_mask", "one"], ["places"], exclusive=1),
        helper.make_node("Gather", ["positions", "places"], ["shifts"]),
        helper.make_node("Add", ["words", "shifts"], ["each"]),
        helper.make_node("Identity", ["each"], ["logits"])
        if per_token
        else helper.make_node("ReduceMax", ["each"], ["logits"], axes=[1], keepdims=0),
    ]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [
            helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "tokens"])
            for name in ("input_ids", "attention_mask")
        ],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "model.onnx")
    write_tokenizer(folder / "tokenizer.json")
    described = {"id2label": dict(enumerate(labels)), "max_position_embeddings": POSITIONS}
    (folder / "config.json").write_text(json.dumps(described))
    return folder
