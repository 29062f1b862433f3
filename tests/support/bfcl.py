"""A small checkout in BFCL's layout, with a checker of our own, and a bag-of-words embedder."""

import json

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from adapters.benchmarks.bfcl.catalog import ANSWERS, QUERIES

CHECKER = """
from bfcl_eval.constants.model_config import MODEL_CONFIG_MAPPING


def ast_checker(definitions, calls, answers, language, category, model):
    assert (category, MODEL_CONFIG_MAPPING[model].underscore_to_dot) == ("multiple", False)
    ((name, accepted),) = answers[0].items()
    if [list(call) for call in calls] != [[name]]:
        return {"valid": False, "error_type": "name_or_count"}
    given = calls[0][name]
    given.get("city", "").lower()
    if not given.keys() <= definitions[0]["parameters"]["properties"].keys():
        return {"valid": False, "error_type": "unexpected"}
    return {
        "valid": all(given.get(key, "") in values for key, values in accepted.items()),
        "error_type": "value",
    }
"""


def function(name, description, **types):
    properties = {k: t if isinstance(t, dict) else {"type": t} for k, t in types.items()}
    parameters = {"type": "dict", "properties": properties, "required": list(types)[:1]}
    return {"name": name, "description": description, "parameters": parameters}


RAIN = function("sky.rain", "Forecast rain for a city.", city="string", days="integer")
RAIN_BY_ZIP = function("sky.rain", "Forecast rain for a postcode.", postcode="string")
BREW = function("tea.brew", "Brew green tea.", litres="float")
BOIL = function("tea_brew", "Boil a kettle.", degrees="integer")
PLOT = function(
    "plot",
    "Draw points.",
    points={"type": "array", "items": {"type": "tuple", "items": {"type": "float"}}},
    style={"type": "dict", "properties": {"type": {"type": "any"}}},
)
ROWS = [
    ("Will it rain in Oslo?", [RAIN, PLOT], {"sky.rain": {"city": ["Oslo"], "days": ["", 1]}}),
    ("Brew a litre of green tea.", [BREW, RAIN], {"tea.brew": {"litres": [1.0]}}),
    ("Boil the kettle.", [BOIL, PLOT], {"tea_brew": {"degrees": [100]}}),
    (
        "Is it wet at points near 0150, wet or dry?",
        [BREW, RAIN_BY_ZIP],
        {"sky.rain": {"postcode": ["0150"]}},
    ),
]


def checkout_files():
    queries = [
        {"id": f"multiple_{i}", "question": [[{"role": "user", "content": q}]], "function": own}
        for i, (q, own, _) in enumerate(ROWS)
    ]
    answers = [{"id": f"multiple_{i}", "ground_truth": [row[2]]} for i, row in enumerate(ROWS)]
    return {
        QUERIES: "\n".join(map(json.dumps, queries)),
        ANSWERS: "\n".join(map(json.dumps, answers)),
        "bfcl_eval/constants/enums.py": "class Language:\n    PYTHON = 'python'\n",
        "bfcl_eval/constants/model_config.py": "import a_providers_client\n",
        "bfcl_eval/eval_checker/ast_eval/ast_checker.py": CHECKER,
    }


def write_checkout(root):
    for name, text in checkout_files().items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def write_embedder(folder):
    """It knows that wet means rain, which BM25 cannot."""
    meanings = {"[UNK]": None, "rain": 0, "wet": 0, "tea": 1, "kettle": 2, "points": 3}
    table = np.array([[float(m == axis) for axis in range(4)] for m in meanings.values()], "f")
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["hidden"])],
        "bag",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, None])],
        [helper.make_tensor_value_info("hidden", TensorProto.FLOAT, [1, None, 4])],
        [numpy_helper.from_array(table, "table")],
    )
    folder.mkdir()
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    save(model, folder / "model.onnx")
    tokenizer = Tokenizer(models.WordLevel({w: i for i, w in enumerate(meanings)}, "[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder
