"""What a field's name says about what it holds."""

import re
from functools import lru_cache
from typing import Literal

Meaning = Literal[
    "input",  # and all that lies under it
    "truth",
    "other",  # an id, a time, a figure about the output
    "logprobs",
    "logits",
    "alignment",
    "embedding",
    "confidence",  # of the winning class
    "probability",
    "score",
    "class",
    "output",  # of any kind
    "",
]
_PREDICTED = r"pred|preds|predict|predicted|predictions?|hat|yhat|forecasts?|decision|verdict|intent"
_OUTPUT = rf"{_PREDICTED}|outputs?|out|results?|response|estimate|ndarray|tensor"
_PROBABILITY = r"probs?|probas?|probabilit(y|ies)|softmax|sigmoid|propensity|posteriors?"
_CLASS = r"labels?|class(es|name)?|entity"
_OTHER = (
    r"u?u?ids?|index|indices|idx|time|timestamp|ts|date|at|created|version|latency|duration|ms|count|offsets?"
    r"|partition|row|fold|threshold|std|stdev|lower|upper|bounds?|entropy|margin|variance|error|loss|shape|size"
    r"|bytes|tokens?|b?box(es)?|status|code|rank|weights?|fraction|start|end|model|p_?value|unnamed_\d+"
)


def _has(words: str) -> str:
    return rf"(^|_)({words})($|_|\d)"


# The first that matches decides.
_MEANINGS: list[tuple[Meaning, str]] = [
    (
        "input",
        _has(r"inputs?|instances?|features?|feats?|requests?|dataframe|shap|attributions?|explanations?"),
    ),
    ("input", r"^(x|schema|usage|parameters|params|prompt_.*)$"),
    ("truth", r"^(true|actual|gt|gold|expected|observed)_|^(y|label|class)_(true|test)|actuals?$|truth"),
    ("class", rf"(^|_)({_CLASS}|pred|predicted)_(ids?|index|idx|code)$"),
    ("output", r"^(pred|predicted)_(.*_)?(time|duration|count|size|weight|loss|margin)$"),
    ("other", rf"(^|_)({_OTHER})$|^_|^(n|num)_"),
    ("logprobs", r"log_?prob|log_?softmax"),
    ("logits", r"logit|log_odds|raw_prediction|decision_function"),
    ("alignment", r"align|similarit|cosine|clip_?score|^sim$|^s$"),
    ("embedding", _has(r"emb|embeds?|embeddings?|vectors?")),
    (
        "confidence",
        rf"(^|_)(max|top|top1|best|winning)_({_PROBABILITY}|score)$|(prob[a-z]*|score)_(max|top)$",
    ),
    ("confidence", _has("confidences?|conf|certainty")),
    ("probability", rf"{_has(_PROBABILITY)}|^p($|_|\d)"),
    ("score", _has("scores?")),
    ("class", rf"{_has(_CLASS)}|^(tag_|display_)?names?$"),
    ("output", _has(_OUTPUT)),
    ("truth", r"^(y|targets?|is_.*)$"),
]
_GENERAL = re.compile(
    rf"{_OUTPUT}|{_PROBABILITY}|{_CLASS}|scores?|confidences?|logits?|similarity|alignment"
    r"|y|p|model|endpoint|max|top|\d+"
)
_INPUT_STEMS = re.compile(r"x|f|v|pc|pca|col|var|dim|attr|pixel|sensor")
_STARTS = re.compile(
    r"(p[_(\[]|.*(?:logit|prob|score|confidence|softmax)[a-z]*[_ .:=(\[-]+)(.+)|(.*?)(\d+)[\])]?",
    re.IGNORECASE,
)
_ENDS = re.compile(r"(.+?)[_ .-]+((?:logit|prob|score|confidence)[a-z]*)", re.IGNORECASE)


def plain_name(name: object) -> str:
    """
    >>> plain_name("modelVersion"), plain_name("Model Version"), plain_name("P(cat)")
    ('model_version', 'model_version', 'p_cat')
    """
    return "_".join(filter(None, re.split(r"(?<=[a-z])(?=[A-Z])|\W+", str(name)))).lower()


@lru_cache(2**16)
def meaning_of(name: str) -> Meaning:
    """
    >>> [meaning_of(name) for name in ("y_pred_proba", "prob_max", "predictedLabel", "prediction_id", "age")]
    ['probability', 'confidence', 'class', 'other', '']
    """
    plain = plain_name(name)
    return next((meaning for meaning, pattern in _MEANINGS if re.search(pattern, plain)), "")


def says_predicted(name: str) -> bool:
    """
    >>> [says_predicted(name) for name in ("predicted_price", "model_output", "power_output", "response")]
    [True, True, False, True]
    """
    plain = plain_name(name)
    return bool(re.search(_has(_PREDICTED), plain) or (re.search(_has(_OUTPUT), plain) and is_general(name)))


def says_true(name: str) -> bool:
    return bool(re.search(_has("true|truth|actuals?|gold|gt"), plain_name(name)))


def is_general(name: str) -> bool:
    """Whether it names no subject, as `prediction_score` does not and `credit_score` does."""
    return all(map(_GENERAL.fullmatch, filter(None, plain_name(name).split("_"))))


@lru_cache(2**16)
def family_of(name: str) -> tuple[str, str] | None:
    """What a column for one class shares with those for the others, and what is its own.

    >>> family_of("y_pred_proba_cat"), family_of("logit0"), family_of("cat_score"), family_of("age")
    (('y_pred_proba_', 'cat'), ('logit', '0'), ('score', 'cat'), None)
    """
    if match := _STARTS.fullmatch(name):
        return (match[1], match[2]) if match[1] else (match[3], match[4])
    return (match[2], match[1]) if (match := _ENDS.fullmatch(name)) else None


def family_meaning(stem: str) -> Meaning:
    plain = plain_name(stem).rstrip("_")
    return "input" if _INPUT_STEMS.fullmatch(plain) else meaning_of(plain)
