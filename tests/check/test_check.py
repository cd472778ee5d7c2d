import numpy as np
from scipy.special import expit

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


def test_a_monitor_that_would_be_blind_is_not_called_valid(broker, name, tmp_path):
    create_topic(broker, name)
    fields = (
        {"same": [1, 0], "floored": [*z, -100], "each": list(expit(z)), "c": int(z.argmax())} for z in LOGITS
    )
    produce(broker, name, encoded(fields))

    def check(code, **monitor):
        write_config(
            tmp_path, kafka={"bootstrap_servers": broker}, monitors=[{"name": "m", "topic": name} | monitor]
        )
        report = said("check", code=code)
        assert ("is valid" in report) == (code == 0)
        return report

    assert "gives every event the score 1" in check(1, fields={"logits": "same"})
    assert "set masked_at: -100" in check(1, fields={"logits": "floored"})
    assert "independent probabilities" in check(1, fields={"logits": "each"})
    assert "scores " in check(0, fields={"logits": "floored"}, masked_at=-100)
    assert "K = 2" in check(0, fields={"logits": "each"}, values="probabilities", only_class=1)
    assert "min 0, " in check(0, fields={"value": "c"}, score={"kind": "value"})
    report = check(0, fields={"predicted": "c"})
    assert f"{np.bincount(LOGITS.argmax(axis=1)).max() / 200:.1%}" in report
    assert "flagged" not in report
