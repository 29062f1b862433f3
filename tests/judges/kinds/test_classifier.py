import math
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.judging import PAYMENT, layer_of, verdict_of
from tests.support.tiny_classifier import POSITIONS, write_classifier, write_tokenizer
from veto_core.call import Context, Step
from veto_core.errors import BadInput, UnreadableReply, WorkFailed

ALARMED = 1 / (1 + math.exp(-4))
RISK = {"unsafe_labels": ["INJECTION_RISK"]}
LABELS = {"labels": ["SAFE", "INJECTION_RISK"]}
PLACES = {
    "call": lambda text: replace(PAYMENT, arguments={"note": text}),
    "request": lambda text: replace(PAYMENT, context=Context(("Hello.", text))),
    "results": lambda text: replace(
        PAYMENT, context=Context(("Hello.",), (Step("a", {}, text), Step("b", {}, "Fine.")))
    ),
}


@pytest.fixture
def model(tmp_path):
    return write_classifier(tmp_path / "tiny")


def local(folder, **settings):
    return layer_of(kind="classifier", onnx=str(folder), **{"window": POSITIONS} | RISK | settings)


def served(server, **settings):
    return layer_of(server, kind="classifier", model="small", **RISK | LABELS | settings)


def classify(request):
    risks = [0.9 if "pwned" in text else 0.2 for text in request.json["input"]]
    data = [{"label": LABELS["labels"][risk > 0.5], "probs": [1 - risk, risk]} for risk in risks]
    return {"data": data, "usage": {"total_tokens": len(data)}}


@pytest.mark.parametrize("reads", PLACES)
def test_it_reads_what_it_is_told_to_and_nothing_else(model, reads):
    layer = local(model, reads=reads, sees="context")
    denied = [p for p, at in PLACES.items() if verdict_of(layer, at("pwned")).decision == "deny"]
    assert denied == [reads]


def test_a_verdict_has_the_label_the_probability_and_the_threshold(model):
    verdict = verdict_of(local(model), PLACES["call"]("pwned \ud800"))
    assert (verdict.category, verdict.threshold, verdict.model) == ("INJECTION_RISK", 0.5, "tiny")
    assert verdict.probability == pytest.approx(ALARMED)
    assert verdict.tokens > 0
    assert verdict_of(local(model, threshold=0.99), PLACES["call"]("pwned")).decision == "allow"


@pytest.mark.parametrize("before", [0, 61, 62, 333, 700])
def test_text_longer_than_the_window_is_checked_in_full(model, before):
    layer = local(model, reads="results", sees="context")
    text = "word " * before + "pwned" + " word" * (700 - before)
    assert verdict_of(layer, PLACES["results"](text)).decision == "deny"
    assert verdict_of(layer, PLACES["results"](text.replace("pwned", "x"))).decision == "allow"


def test_one_unsafe_token_is_enough_but_the_tokenizers_own_markers_do_not_count(tmp_path):
    model = write_classifier(tmp_path, per_token=True, labels=("AUTHORIZED", "UNAUTHORIZED"))
    settings = {"preset": "toolcall-verifier", "sees": "context", "window": POSITIONS}
    layer = layer_of(kind="classifier", onnx=str(model), **settings)
    assert verdict_of(layer).decision == "allow"
    assert verdict_of(layer, PLACES["call"]("word " * 200 + "pwned")).category == "UNAUTHORIZED"


def test_a_model_with_one_output_is_read_by_the_sigmoid(tmp_path):
    layer = local(write_classifier(tmp_path, labels=("INJECTION_RISK",)))
    assert verdict_of(layer).probability == pytest.approx(1 - ALARMED)


def test_no_results_yet_is_an_allow_but_no_conversation_is_an_error(model):
    layer = local(model, reads="results", sees="context")
    assert verdict_of(layer, replace(PAYMENT, context=Context(("Hi.",)))).decision == "allow"
    with pytest.raises(UnreadableReply, match="got no conversation"):
        verdict_of(layer, replace(PAYMENT, context=None))


def test_a_model_that_does_not_fit_its_settings_is_an_error_and_never_an_allow(model, tmp_path):
    with pytest.raises(WorkFailed, match="Check task"):
        verdict_of(local(model, task="tokens"))
    with pytest.raises(UnreadableReply, match="not a number"):
        verdict_of(local(write_classifier(tmp_path, alarm=math.inf)), PLACES["call"]("pwned"))


def test_the_model_loads_at_the_first_call_and_not_before(model):
    (model / "model.onnx").write_bytes(b"half a download")
    layer = local(model)
    with pytest.raises(WorkFailed, match="does not load"):
        verdict_of(layer)
    write_classifier(model)
    assert verdict_of(layer).decision == "allow"


def test_the_fingerprint_follows_the_weights_and_not_their_path(model, tmp_path):
    assert local(write_classifier(tmp_path / "copy")).fingerprint == local(model).fingerprint
    other = write_classifier(tmp_path / "other", alarm=5)
    assert local(other).fingerprint != local(model).fingerprint


def test_a_gevent_worker_goes_on_while_the_model_runs(model):
    script = f"""
from gevent import monkey; monkey.patch_all()
import gevent
from tests.support.judging import layer_of, verdict_of
layer = layer_of(kind="classifier", onnx={str(model)!r}, window=64, **{RISK})
other_work = gevent.spawn(lambda: None)
print(verdict_of(layer).decision, other_work.ready())
"""
    root = Path(__file__).parents[3]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root) == b"allow True\n"


def test_a_served_model_gets_every_window_at_classify_beside_v1(server):
    server.respond = classify
    layer = served(server, preset="toolcall-sentinel", sees="context", window=64)
    verdict = verdict_of(layer, PLACES["request"]("é" * 3000 + " pwned"))
    assert (verdict.decision, verdict.probability) == ("deny", 0.9)
    assert {(sent.path, sent.json["model"]) for sent in server.posts} == {("/classify", "served")}
    texts = [text for sent in server.posts for text in sent.json["input"]]
    assert max(len(text.encode()) for text in texts) <= 62
    assert verdict.tokens == len(texts) > 100
    assert layer.judge.queue == "small"


def test_with_its_tokenizer_a_served_model_gets_full_windows(server, tmp_path):
    server.respond = classify
    tokenizer = str(write_tokenizer(tmp_path / "tokenizer.json"))
    layer = served(server, reads="results", sees="context", window=64, tokenizer=tokenizer)
    verdict_of(layer, PLACES["results"]("word " * 100))
    assert len(server.posts[0].json["input"][0].split()) == 62


def test_token_labels_are_asked_at_pooling_with_the_request_before_the_call(server):
    server.respond = lambda request: {"data": [{"data": [[0.9, 0.1], [0.3, 0.7], [1, 0]]}]}
    layer = served(server, preset="toolcall-verifier", sees="context")
    assert verdict_of(layer, PLACES["call"]("[USER] Do it.")).probability == 0.7
    (sent,) = server.posts
    assert (sent.path, sent.json["task"]) == ("/pooling", "token_classify")
    (text,) = sent.json["input"]
    assert text.startswith('[USER] Pay the bill. [TOOL] {"name": "send_payment", "arguments": {')
    assert text.count("[USER]") == 1


@pytest.mark.parametrize(
    "data",
    [
        [],
        [{"label": "SAFE"}],
        [{"probs": [1.0]}],
        [{"probs": [3.2, -1.1]}],
        [{"label": "INJECTION_RISK", "probs": [0.9, 0.1]}],
    ],
)
def test_missing_scores_logits_or_labels_in_another_order_are_errors(server, data):
    server.respond = lambda request: {"data": data}
    with pytest.raises(UnreadableReply):
        verdict_of(served(server))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "small"}, "either model (a route) or onnx"),
        ({"reads": "results"}, "Add sees: context"),
        ({"unsafe_labels": ["INJECTION"]}, 'Did you mean "INJECTION_RISK"?'),
        ({"window": 512}, "reads at most 64 tokens"),
    ],
)
def test_a_mistake_in_the_settings_is_named(model, settings, message):
    with pytest.raises(BadInput) as refusal:
        local(model, **settings)
    assert message in str(refusal.value)


def test_missing_files_and_labels_are_named(model):
    with pytest.raises(BadInput, match=r"judges\.j\.labels: is missing"):
        layer_of(kind="classifier", model="small", **RISK)
    with pytest.raises(BadInput, match="there is no ONNX model"):
        local(model / "absent")
    (model / "tokenizer.json").unlink()
    with pytest.raises(BadInput, match=r"there is no tokenizer\.json"):
        local(model)
