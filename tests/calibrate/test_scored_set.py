import json
from pathlib import Path

from monitors.scoring.settings import LogitScore
from stream.calibrate.scored_set import read_set
from stream.sources.files.source import FileSource
from stream.sources.guessing.guess import Hints
from stream.sources.span import Span

LARGEST = LogitScore(kind="max_logit")


def test_each_row_of_the_commonest_k_in_the_span_has_its_own_scores_and_its_messages_label():
    rows = [
        ([0, 9], "z"),
        ([1, 2], "a"),
        ([[3, 4], [5, 6]], "b"),
        ("x", "c"),
        ([1, 2, 3], "d"),
        ([7, 8], "e"),
    ]
    Path("dev.jsonl").write_text("\n".join(json.dumps({"logits": z, "kind": kind}) for z, kind in rows))
    source = FileSource("dev.jsonl", span=Span.parse("2", None), hints=Hints(ignored="kind"))
    found = read_set(source, lambda classes: [LARGEST], "kind")
    assert found.scores[LARGEST].tolist() == [2, 4, 6, 8]
    assert [found.label.names[code] for code in found.label.codes] == ["a", "b", "b", "e"]
    assert source.bad == {"not_numeric": 1, "width_changed": 1}
