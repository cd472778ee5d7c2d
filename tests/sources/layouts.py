"""One set of outputs, laid out as different tools save it, with the reading that is right for each."""

import csv
import io
import json

import numpy as np
from scipy.special import expit, softmax

RANDOM, ROWS, NAMES = np.random.default_rng(0), 60, ["cat", "dog", "fox"]
Z = RANDOM.normal(0, 2.5, (ROWS, 3)).round(4)
P = softmax(Z, axis=1)
WINNER = np.array(NAMES)[Z.argmax(axis=1)]
BINARY = expit(RANDOM.normal(-1, 2.5, ROWS))
DECIDED = (BINARY > 0.5).astype(int)
SEPARATE = RANDOM.uniform(0, 1, (ROWS, 3)).round(4)
TOP = -np.sort(-softmax(RANDOM.normal(0, 2, (ROWS, 20)), axis=1))[:, :3]
PRICE = RANDOM.normal(0, 300, ROWS).round(2)
TRUTH = RANDOM.integers(2, size=ROWS)
FEATURES = {
    "id": np.arange(ROWS),
    "tenure": RANDOM.uniform(0, 9, ROWS),
    "balance": RANDOM.normal(0, 4000, ROWS),
    "debt_ratio": RANDOM.uniform(0, 1, ROWS),
    "credit_score": RANDOM.integers(300, 850, ROWS),
    "category": RANDOM.choice(list("abcde"), ROWS),
}
STANDARD = {f"V{at}": RANDOM.normal(size=ROWS) for at in range(1, 6)}
SOIL = dict(zip(["sand", "silt", "clay"], RANDOM.dirichlet([2, 2, 2], ROWS).T, strict=True))


def each(form, matrix):
    return {form.format(name, at): matrix[:, at] for at, name in enumerate(NAMES)}


def records(**columns):
    cells = [column.tolist() if isinstance(column, np.ndarray) else column for column in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


def table(**columns):
    writer = csv.DictWriter(text := io.StringIO(), columns)
    writer.writeheader()
    writer.writerows(records(**columns))
    return text.getvalue()


def lines(make, *columns):
    return "".join(json.dumps(make(*row)) + "\n" for row in zip(*(c.tolist() for c in columns), strict=True))


def batches(make, column, sizes=(4,)):
    parts = np.split(column, [cut for cut in np.cumsum(np.resize(sizes, ROWS)) if cut < ROWS])
    return "".join(json.dumps(make(part.tolist())) + "\n" for part in parts)


def entries(row):
    return sorted(records(label=NAMES, score=row), key=lambda entry: -entry["score"])


def tensor(name, data, datatype="FP32"):
    return {
        "name": name,
        "shape": list(np.shape(data)),
        "datatype": datatype,
        "data": np.ravel(data).tolist(),
    }


def gap(rows):
    ranked = -np.sort(-rows)
    return (ranked[:, :1] - ranked[:, 1:]).mean(axis=1)


# What `score` prints for each event: its score, and its class where a field holds it.
ROW = {"score": gap(Z)}
TOP_FEW = {"score": gap(np.log(TOP))}
ONE = {"score": np.abs(np.log(BINARY / (1 - BINARY)))}
CONFIDENCE = {"score": P.max(axis=1), "predicted": WINNER}
VALUE = {"score": PRICE}
CLASS = {"predicted": WINNER}
INDEX = {"predicted": Z.argmax(axis=1).astype(str)}
FRAME = records(**each("{}", P))

READ = {
    "NannyML, binary": (table(**FEATURES, repaid=TRUTH, y_pred_proba=BINARY, y_pred=DECIDED), ONE),
    "NannyML, classes": (
        table(**FEATURES, y_pred=WINNER, **each("y_pred_proba_{}", P), y_true=WINNER[::-1]),
        ROW,
    ),
    "NannyML, regression": (table(**FEATURES, y_pred=PRICE, y_true=PRICE[::-1]), VALUE),
    "Evidently": (table(**STANDARD, target=TRUTH, prediction=BINARY), ONE),
    "inputs that sum to 1": (table(**SOIL, fraud_proba=BINARY), ONE),
    "inputs that sum to 1, and a class": (table(**SOIL, prediction=WINNER), CLASS),
    "an input named like a probability": (table(rain_probability=SEPARATE[:, 0], y_pred_proba=BINARY), ONE),
    "a category beside a probability": (table(**FEATURES, probability=BINARY), ONE),
    "a true label beside a probability": (table(label=TRUTH, prob=BINARY), ONE),
    "a score that decides the class": (
        table(risk_score=BINARY, decision=np.where(BINARY > 0.3, "no", "ok")),
        ONE,
    ),
    "a probability with three decisions": (
        table(proba=BINARY, decision=np.digitize(BINARY, [0.3, 0.8])),
        ONE,
    ),
    "an unnamed number that decides": (table(**FEATURES, fraud=BINARY, prediction=DECIDED), ONE),
    "inputs and a class": (table(**FEATURES, **STANDARD, predicted_label=WINNER), CLASS),
    "only words": (table(text=["a, b"] * ROWS, prediction=WINNER), CLASS),
    "Kaggle, classes": (table(id=np.arange(ROWS), **each("Class_{1}", P)), ROW),
    "classes among inputs": (table(**FEATURES, **each("{}", P), share=SEPARATE[:, 0]), ROW),
    "a maximum in the family": (table(**each("prob_{}", P), prob_max=P.max(axis=1)), ROW),
    "a confidence between the classes": (
        table(cat=P[:, 0], confidence=P.max(axis=1), dog=P[:, 1], fox=P[:, 2]),
        ROW,
    ),
    "a score that is their maximum": (table(score=P.max(axis=1), **each("{}", P)), ROW),
    "one-hot truth beside them": (table(**each("{}", np.eye(3)[TRUTH]), **each("p({})", P)), ROW),
    "logits that the class vouches for": (table(**each("{}", Z), prediction=WINNER), ROW),
    "logits and probabilities": (table(**each("prob_{1}", P), **each("logit_{1}", Z)), ROW),
    "per cent": (table(**each("{}", 100 * P)), ROW),
    "per cent of one class": (table(id=np.arange(ROWS), churn_probability=100 * BINARY), ONE),
    "H2O": (table(predict=DECIDED, p0=1 - BINARY, p1=BINARY), ONE),
    "PyCaret": (table(**FEATURES, prediction_label=WINNER, prediction_score=P.max(axis=1)), CONFIDENCE),
    "Azure ML": (table(**{"Scored Labels": DECIDED, "Scored Probabilities": BINARY}), ONE),
    "Vertex, as CSV": (table(**FEATURES, **each("target_{}_scores", P)), ROW),
    "Vertex, arrays": (lines(lambda x, p: {"instance": x, "prediction": p}, Z[::-1], P), ROW),
    "Vertex, tabular": (
        lines(
            lambda x, p: {"instance": {"scores": x}, "prediction": {"classes": NAMES, "scores": p}},
            Z[::-1],
            P,
        ),
        ROW,
    ),
    "Vertex, images": (
        lines(lambda p: {"prediction": {"ids": ["7", "8", "9"], "confidences": p}}, TOP),
        TOP_FEW,
    ),
    "Vertex, regression": (
        lines(lambda y: {"prediction": {"value": y, "lower_bound": y - 90, "upper_bound": y + 90}}, PRICE),
        VALUE,
    ),
    "MLflow, records": (batches(lambda p: {"predictions": [dict(enumerate(row)) for row in p]}, P), ROW),
    "MLflow, one column": (batches(lambda y: {"predictions": records(price=y)}, PRICE), VALUE),
    "an inference table": (
        table(
            status_code=[200] * ROWS,
            request=[json.dumps({"dataframe_split": {"data": [x]}}) for x in Z[::-1].tolist()],
            response=[json.dumps({"predictions": [p]}) for p in P.tolist()],
        ),
        ROW,
    ),
    "Spark": (
        lines(lambda p, c: {"probability": {"type": 1, "values": p}, "prediction": c}, P, Z.argmax(1)),
        ROW,
    ),
    "Seldon 1": (
        lines(
            lambda x, p: {
                side: {"data": {"ndarray": [row]}} for side, row in [("request", x), ("response", p)]
            },
            Z[::-1],
            P,
        ),
        ROW,
    ),
    "KServe, classes": (batches(lambda c: {"predictions": c}, Z.argmax(axis=1)), INDEX),
    "KServe, names": (batches(lambda c: {"predictions": c}, WINNER), CLASS),
    "KServe, binary batches": (batches(lambda p: {"predictions": p}, BINARY, (1, 5, 3, 4)), ONE),
    "KServe, regression batches": (batches(lambda y: {"predictions": y}, PRICE, (1, 5, 3, 4)), VALUE),
    "MLServer, classes": (
        batches(lambda c: {"outputs": [tensor("predict", c, "INT64")]}, Z.argmax(1)[:, None]),
        INDEX,
    ),
    "MLServer, both": (
        batches(
            lambda p: {"outputs": [tensor("predict", np.argmax(p, 1), "INT64"), tensor("output__1", p)]}, P
        ),
        ROW,
    ),
    "a tagger": (batches(lambda z: {"logits": [z[:2], z[2:]]}, Z), ROW),
    "a pipeline, all labels": (lines(entries, P), ROW),
    "a pipeline, as pandas saves it": (table(output=list(map(entries, P.tolist()))), ROW),
    "a pipeline, top label": (lines(lambda p: entries(p)[:1], P), CONFIDENCE),
    "a pipeline, a batch of top labels": (batches(lambda p: [entries(row)[0] for row in p], P), CONFIDENCE),
    "a pipeline, top labels as a table": (table(label=WINNER, score=P.max(axis=1)), CONFIDENCE),
    "a pipeline, two labels": (
        table(label=np.where(DECIDED, "POSITIVE", "NEGATIVE"), score=np.maximum(BINARY, 1 - BINARY)),
        {"score": np.maximum(BINARY, 1 - BINARY), "predicted": np.where(DECIDED, "POSITIVE", "NEGATIVE")},
    ),
    "a pipeline, zero-shot": (
        lines(lambda p: {key + "s": [e[key] for e in entries(p)] for key in ("label", "score")}, P),
        ROW | CLASS,
    ),
    "a class and its probability": (
        lines(lambda c, p: {"class": c, "probability": p}, WINNER, P.max(1)),
        CONFIDENCE,
    ),
    "an intent": (lines(lambda c: {"intent": c, "latency_ms": 1.5, "user_id": 7}, WINNER), CLASS),
    "log-probabilities": (lines(lambda p: {"out": p}, np.log(P)), ROW),
    "probabilities called logits": (lines(lambda p: {"logits": p}, P), ROW),
    "the top few": (lines(lambda p: {"top_probs": p}, TOP), TOP_FEW),
    "a floor": (lines(lambda z: {"logits": [*z, -100.0]}, Z), ROW),
    "an embedding beside them": (lines(lambda x, z: {"embedding": x, "z": z}, Z[::-1], Z), ROW),
    "the score of a pair": (table(image=WINNER, caption=WINNER, score=BINARY / 3), {"score": BINARY / 3}),
    "entries with other keys": (lines(lambda p: {"Classes": records(Name=NAMES, Score=p)}, P), ROW),
    "sorted entries with other keys": (
        lines(
            lambda p: {"predictions": [{"tagName": e["label"], "value": e["score"]} for e in entries(p)]}, P
        ),
        ROW | CLASS,
    ),
    "per cent signs": (table(probability=[f"{100 * p:.8f}%" for p in BINARY]), ONE),
    "soft labels beside them": (table(**each("true_{}", P[::-1]), **each("pred_{}", P)), ROW),
    "an input between the classes": (table(cat=P[:, 0], debt=SEPARATE[:, 0], dog=P[:, 1], fox=P[:, 2]), ROW),
    "a flag that the score decides": (
        lines(lambda c, p: {"is_fraud": c, "score": p}, BINARY > 0.4, BINARY),
        ONE,
    ),
    "an input named like an output": (table(power_output=PRICE[::-1], y_pred=PRICE), VALUE),
    "a list for each column": (json.dumps({"y_true": TRUTH.tolist(), "y_pred_proba": BINARY.tolist()}), ONE),
    "many inputs": (table(**{"x" + "y" * at: Z[:, at % 3] for at in range(1, 60)}, y_pred_proba=BINARY), ONE),
    "pandas, index": (json.dumps(dict(enumerate(FRAME))), ROW),
    "pandas, split": (json.dumps({"columns": NAMES, "index": list(range(ROWS)), "data": P.tolist()}), ROW),
    "pandas, table": (json.dumps({"schema": {"fields": []}, "data": FRAME}), ROW),
    "pandas, indented": (json.dumps({"logits": dict(enumerate(Z.tolist()))}, indent=2), ROW),
}

# The question must name the options, and they must give the right reading.
ASKED = {
    "a lone score": (table(id=np.arange(ROWS), score=BINARY), "--values probabilities", ONE),
    "a lone score of any size": (table(score=PRICE), "--values value", VALUE),
    "a score beside true labels": (table(y_true=TRUTH, y_score=BINARY), "--values probabilities", ONE),
    "a score among standard inputs": (
        table(**each("{}", Z), fraud_score=BINARY),
        "--values probabilities",
        ONE,
    ),
    "Kaggle, binary": (
        table(id=np.arange(ROWS), TARGET=BINARY),
        "--field TARGET --values probabilities",
        ONE,
    ),
    "an unnamed probability": (table(**FEATURES, isFraud=BINARY), "--values", None),
    "inputs alone": (table(tenure=FEATURES["tenure"], balance=FEATURES["balance"]), "--field", None),
    "a label that may be the truth": (lines(lambda c: {"label": c}, WINNER), "--field label", CLASS),
    "bare probabilities": ("".join(f"{p}\n" for p in BINARY), "--values probabilities", ONE),
    "two models": (
        lines(lambda a, b: {"a": {"logits": a}, "b": {"logits": b}}, Z, -Z),
        "--field a.logits",
        ROW,
    ),
    "an input like a probability": (table(rain_probability=BINARY, prediction=WINNER), "--field", None),
    "a probability that may be the winner's": (
        table(language=WINNER, probability=P.max(axis=1)),
        "--values value",
        {"score": P.max(axis=1)},
    ),
    "standardised inputs": (table(age=STANDARD["V1"], income=STANDARD["V2"], label=TRUTH), "--field", None),
    "estimates of one thing": (table(pred_1=PRICE, pred_2=PRICE * 0.9 + 1), "--values", None),
    "one-hot classes": (lines(lambda c: {"prediction": c}, np.eye(3, dtype=int)[TRUTH]), "--values", None),
    "batches of one size": (batches(lambda p: {"predictions": p}, BINARY), "--binary", ONE),
    "regression batches of one size": (batches(lambda y: {"predictions": y}, PRICE), "--values value", VALUE),
    "whole estimates": (
        table(y_pred=PRICE.round() + 2000),
        "--values value",
        {"score": PRICE.round() + 2000},
    ),
    "the top few in per cent": (lines(lambda p: {"scores": p}, 100 * TOP), "--values percent", TOP_FEW),
    "independent labels": (
        table(toxic_prob=BINARY, rude_prob=SEPARATE[:, 0]),
        "--only-class toxic_prob",
        ONE,
    ),
    "independent labels with no name": (
        table(toxic=BINARY, rude=SEPARATE[:, 0]),
        "--field toxic --values probabilities",
        ONE,
    ),
    "independent labels in an array": (
        lines(lambda p, q: {"probs": [p, q]}, BINARY, SEPARATE[:, 0]),
        "--only-class 0",
        ONE,
    ),
    "independent labels of a pipeline": (lines(entries, SEPARATE), "--values independent", None),
    "rare independent labels": (lines(lambda p: {"probs": p}, SEPARATE / 30), "--values independent", None),
}
