import numpy as np

from tests.live import create_topic, produce, write_config
from tests.replay.samples import NORMAL, encoded, said

LOGITS = NORMAL[:200].astype(float)


def test_check_warns_of_what_would_go_wrong_silently(broker, name, tmp_path):
    create_topic(broker, name)
    softmax = np.exp(LOGITS) / np.exp(LOGITS).sum(axis=1, keepdims=True)
    produce(broker, name, encoded({"logits": list(p), "s": p[0] / 10, "ts": "01/02/2026"} for p in softmax))
    tau = {"kind": "alignment_likelihood", "tau": 0.3}
    monitors = [
        {"name": "a", "topic": name, "fields": {"time": "ts"}, "segment_by": ["locale"]},
        {"name": "b", "topic": name, "fields": {"time": "ts", "alignment": "s"}, "score": tau},
        {"name": "c", "topic": name, "fields": {"time": "ts"}, "where": {"$key": "x"}},
        {"name": "d", "topic": f"{name}-typo"},
    ]
    write_config(tmp_path, kafka={"bootstrap_servers": broker}, monitors=monitors)
    report = said("check", code=1)
    for warning in (
        "look like probabilities",
        "no message has locale",
        "could be day-first",
        "tau is 0.3, outside",
        "100.0%, below the fixed threshold",
        "no message passes where $key",
        "monitor c can score none",
        f"'{name}-typo' does not exist",
    ):
        assert warning in report


def test_requirements_need_no_cluster(tmp_path):
    write_config(tmp_path, name="prod", monitors=[{"name": "m", "topic": "outputs"}])
    assert "prod.scores.outputs" in said("check", "--requirements")
