"""The form of a field's values: classes, one number for each event, or a row of numbers for each."""

from stream.sources.guessing.found import FoundField
from stream.sources.guessing.names import plain_name
from stream.sources.guessing.numbers import MANY

_NUMBERS = ("logits", "logprobs", "probability", "confidence", "score")


def holds_classes(field: FoundField) -> bool:
    """Words, or whole numbers that form no row. -1 is the class of an outlier."""
    if not field.is_numeric:
        return bool(field.texts)
    numbers, tensors = field.numbers, field.tensors.values()
    if field.meaning in _NUMBERS or not numbers.are_whole or numbers.flat.min() < -1:
        return False
    if field.meaning == "alignment":
        return len(numbers.flat) >= MANY
    is_matrix = any(tensor.labels or max(tensor.shape[1:], default=1) > 1 for tensor in tensors)
    return not (is_matrix or numbers.sum_to(100) or _is_multi_hot(field))


def _is_multi_hot(field: FoundField) -> bool:
    """A list of zeros and ones that always has one length, under a name that is not plural."""
    sizes = {rows.size for rows in field.numbers.arrays}
    is_list = isinstance(field.values[next(iter(field.tensors))], list) and "*" not in field.path
    is_singular = bool(field.name) and not plain_name(field.name).endswith("s")
    return is_list and is_singular and len(sizes) == 1 and sizes != {1} and field.numbers.lie_within(0, 1)


def one_number_each(field: FoundField, binary: bool | None) -> bool | None:
    """Whether each number is an event, or else a row of them is. None if it could be either."""
    tensors, numbers = field.tensors.values(), field.numbers
    sizes, is_labelled = {rows.size for rows in numbers.arrays}, any(tensor.labels for tensor in tensors)
    if binary or (sizes == {1} and not is_labelled):
        return True
    if binary is False or is_labelled or any(sum(size > 1 for size in t.shape) > 1 for t in tensors):
        return False
    if field.meaning == "alignment":
        return not plain_name(field.name).endswith("ies")  # similarities are to the classes' prompts
    if numbers.as_single_rows.sum_to(1) or numbers.as_single_rows.sum_to(100):
        return False
    if "*" in field.path:
        return True
    if all(rows.shape[1] == 1 for rows in numbers.arrays):
        return len(sizes) > 1 or None
    if any(len(t.shape) > 1 for t in tensors) or field.meaning not in ("output", "probability"):
        return False
    if len(sizes) > 2 and not numbers.are_sorted:
        return True  # K does not vary; the size of a batch does
    # KServe, TensorFlow Serving and MLflow give one of their `predictions` for each instance.
    is_one_long_list = len(tensors) == 1 and max(sizes) > MANY and numbers.lie_within(0, 1)
    return None if field.path[-1:] == ("predictions",) or is_one_long_list else False
