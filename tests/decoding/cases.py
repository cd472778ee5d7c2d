"""The sample messages, each with the settings that a user would write for it."""

import base64
import json
from pathlib import Path

SAMPLES = Path(__file__).parent / "samples"
CASES = {case["name"]: case for case in json.loads((SAMPLES / "cases.json").read_text())}
KSERVE = "org.kubeflow.serving.inference.response"


def at(path, **more):
    return {"fields": {"logits": path}, **more}


SETTINGS = {
    "plain-integers": at("$"),
    "plain-probabilities": at("probabilities", values="probabilities"),
    "plain": {},
    "tombstone": {},
    "msgpack": at("scores", format="msgpack"),
    "seldon-contents": at("outputs.predict_proba", format="inference_protobuf", values="probabilities"),
    "seldon": at("outputs.logits", format="inference_protobuf"),
    "protobuf-json": at("outputs.logits"),
    "mlserver": at("outputs.logits", where={"$header.ce-type": "io.seldon.serving.inference.response"}),
    "kserve-request-structured": at("data.outputs.0", where={"type": KSERVE}),
    "kserve-v2": at("data.outputs.0", where={"type": KSERVE}),
    "kserve-structured": at("data.predictions", where={"type": KSERVE}),
    "kserve-index": at("predictions", values="probabilities", where={"$header.ce_type": KSERVE}),
    "kserve": at("predictions", where={"$header.ce_type": KSERVE}),
    "tfserving-named": at("predictions.*.logits"),
    "tfserving": at("outputs"),
    "torchserve": at("$", values="probabilities"),
    "tei": at("$", values="probabilities"),
    "pipeline": at("$", values="probabilities"),
    "chat": at("choices.0.logprobs.content", values="logprobs"),
    "confluent-seldon": at("outputs.logits", format="schema_registry"),
    "confluent": {"format": "schema_registry"},
    "connect": at("payload.logits"),
    "dump": at("payload.logits"),
}


def settings(name):
    return next(settings for start, settings in SETTINGS.items() if name.startswith(start))


def value(name):
    return CASES[name]["file"] and (SAMPLES / CASES[name]["file"]).read_bytes()


def headers(name):
    return [
        (key, text.encode() if isinstance(text, str) else base64.b64decode(text["base64"]))
        for key, text in CASES[name]["headers"].items()
    ]


def gaps(name):
    """A completion is one event: the mean over its tokens."""
    listed = CASES[name]["logit_gap"]
    return [sum(listed) / len(listed)] if name.startswith("chat") else listed
