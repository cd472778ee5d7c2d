"""The responses of language models, in the forms of OpenAI's chat, text completion and Responses APIs."""

from functools import cache
from typing import Any

from stream.basics.faults import SKIPPED, Fault, Unreadable
from stream.basics.paths import Path
from stream.decoding.following import follow

Tokens = list[list[Any]]  # of one completion: the logprobs of each token's alternatives
STREAMED = Fault("streamed_chunk", "this is one chunk of a streamed response; log whole responses")
_ANSWERS = ("choices", "output")
_MAX_ANSWERS, _MAX_DEPTH = 128, 4
_NO_TEXT = ("tool_calls", "function_call", "refusal")


@cache
def answers_path(path: Path) -> Path | None:
    """The start of a path to logprobs, up to a response's list of answers; None for any other path.

    >>> answers_path(("body", "choices", "0", "logprobs", "content")), answers_path(("output",))
    (('body', 'choices'), None)
    """
    ends = [at + 1 for at, step in enumerate(path) if step in _ANSWERS and "logprobs" in path[at + 2 :]]
    return path[: ends[-1]] if ends else None


def is_chunk(document: Any, answers: Path, path: Path) -> bool:
    """Whether an answer on the path is a part of a stream."""
    found = follow(document, path[: len(answers) + 1])
    return any(
        answer.get("delta") is not None or (answer.get("text") and answer.get("finish_reason", "") is None)
        for answer in (found if isinstance(found, list) else [found])
        if isinstance(answer, dict)
    )


def is_empty(value: Any, depth: int = 0) -> bool:
    """Whether it is null, or lists of nothing else."""
    return value is None or (
        isinstance(value, list) and depth < _MAX_DEPTH and all(is_empty(item, depth + 1) for item in value)
    )


def why_no_tokens(document: Any, answers: Path) -> Fault | None:
    """For a response that gave none. None if there is no good reason."""
    response = follow(document, answers[:-1])
    if not isinstance(response, dict):
        return None
    if response.get("object") == "chat.completion.chunk" or str(response.get("type")).startswith("response."):
        return STREAMED
    items = follow(response, answers[-1:])
    kinds = set(map(_kind, items)) - {"reasoning"} if isinstance(items, list) else set()
    return SKIPPED if kinds == {"no text"} else None


def _kind(answer: Any) -> str:
    """Of a choice, or of an item of the Responses API."""
    kind, parts = str(follow(answer, ("type",))), follow(answer, ("content", "*", "type"))
    is_call = kind.endswith(("_call", "_request", "_list_tools"))
    stopped = str(follow(answer, ("finish_reason",))) in ("tool_calls", "function_call", "content_filter")
    if is_call or stopped or parts == ["refusal"]:
        return "no text"
    return "no text" if any(_is_given(follow(answer, ("message", key))) for key in _NO_TEXT) else kind


def _is_given(value: Any) -> bool:
    return isinstance(value, str | list | dict) and bool(value)


def completions_in(value: Any) -> list[Tokens] | None:
    """None unless the value holds tokens. A list of anything else than tokens has a completion in each item.

    >>> completions_in([None, {"tokens": ["a", "b"], "top_logprobs": [{"a": -1, "c": -2}, None]}])
    [[[-1, -2], []]]
    """
    first = _first_object(value)
    if first is None or "top_logprobs" not in first:
        return None
    several = isinstance(value, list) and not (value[0] is first and _is_token(first))
    try:
        return [tokens for item in (value if several else [value]) if (tokens := _tokens(item))]
    except (TypeError, LookupError, AttributeError, ValueError):
        raise Unreadable("not_numeric", "every entry of top_logprobs needs a logprob") from None


def _first_object(value: Any, depth: int = 0) -> dict[Any, Any] | None:
    """The first one inside nested lists. Answers that have no logprobs are passed over."""
    if isinstance(value, dict):
        if "content" in value and "top_logprobs" not in value and value.get("shape") is None:
            return _first_object(value["content"], depth + 1)
        return None if value.get("shape") is not None else value
    items = value[:_MAX_ANSWERS] if isinstance(value, list) and depth < _MAX_DEPTH else ()
    for item in items:
        if isinstance(item, int | float) or (
            isinstance(item, list) and item and isinstance(item[0], int | float)
        ):
            return None
        if (first := _first_object(item, depth + 1)) is not None:
            return first
    return None


def _is_token(fields: dict[Any, Any]) -> bool:
    """A text completion has one object for all its tokens, with a map of alternatives for each."""
    return fields.get("tokens") is None and fields.get("token_logprobs") is None


def _tokens(value: Any) -> Tokens:
    if value is None or isinstance(value, list):
        return [token for item in value or () for token in _tokens(item)]
    if "top_logprobs" not in value:
        return _tokens(value["content"])
    if _is_token(value):
        return [[entry["logprob"] for entry in value["top_logprobs"] or ()]]
    return [
        list(alternatives.values()) if alternatives else [] for alternatives in value["top_logprobs"] or ()
    ]
