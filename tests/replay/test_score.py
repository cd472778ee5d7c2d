import select
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from monitors import alignment_likelihood, logit_gap
from tests.live import DRIFTWIRE
from tests.replay.samples import BLURRED, MISMATCHED, NORMAL, configure, npy, printed, run


def test_a_line_holds_the_index_and_the_score_in_its_short_form():
    output = run("score", "-", input='{"logits": [5, 1, 0.5]}\n{"logits": [0.3, 0.2, 0.2]}\n').stdout
    assert output == '{"index":0,"score":4.25}\n{"index":1,"score":0.1}\n'


def test_flags_are_known_once_the_reference_is():
    lines = printed("score", npy("day", NORMAL))
    assert [line["index"] for line in lines] == list(range(len(NORMAL)))
    assert np.array_equal(np.float32([line["score"] for line in lines]), logit_gap(NORMAL))
    assert ["flagged" in line for line in lines] == [False] * 5000 + [True] * 10_000
    assert np.mean([line["flagged"] for line in lines[5000:]]) == pytest.approx(0.05, abs=0.01)


def test_from_an_incidents_onset_a_reference_keeps_it_from_being_learned_as_normal():
    day = npy("day", np.concatenate([NORMAL[:5000], BLURRED[:1000]]))
    flags = [line["flagged"] for line in printed("score", day, "--from", 5001, "--reference", "..5001")]
    expected = logit_gap(BLURRED[:1000]) < np.quantile(logit_gap(NORMAL[:5000]), 0.05)
    assert (len(flags), np.mean(flags)) == (1000, pytest.approx(expected.mean(), abs=0.01))


def test_a_binary_model_is_given_its_class_where_the_config_decides_it():
    configure({"values": "probabilities", "decision_threshold": 0.3, "classes": ["ok", "fraud"]})
    lines = printed("score", "-", input='{"logits": 0.2}\n{"logits": 0.4}\n')
    assert [line["predicted"] for line in lines] == ["ok", "fraud"]


def test_with_tau_every_event_has_a_likelihood_and_is_flagged_above_epsilon():
    configure({"score": {"kind": "alignment_likelihood", "tau": 0.05, "k": 80, "epsilon": 0.3}, "fields": {}})
    lines = printed("score", npy("pairs", MISMATCHED))
    expected = alignment_likelihood(MISMATCHED, tau=0.05, k=80)
    assert [line["likelihood"] for line in lines] == pytest.approx(expected, rel=2e-7)
    assert [line["flagged"] for line in lines] == (expected > 0.3).tolist()


def test_bad_rows_are_reported_by_line_and_keep_their_index():
    Path("rows.jsonl").write_text(
        '{"logits":[2,1]}\n\n{"logits":[NaN,1]}\n{"logits":[3,2,1]}\n{"logits":[4,1]}\n'
    )
    result = run("score", "rows.jsonl")
    assert result.stdout == '{"index":0,"score":1.0}\n{"index":3,"score":3.0}\n'
    assert "2 rows could not be scored (1 not_finite, 1 width_changed)\n  line 3: " in result.stderr
    assert "line 4: K = 3" in result.stderr


@pytest.mark.parametrize("command", ["score", "replay", "calibrate"])
def test_a_file_with_no_good_row_fails(command):
    configure({})
    result = run(command, "-", input='{"logits": [NaN, 1]}\n' * 3, code=1)
    assert "no row of standard input can be scored; line 1" in result.stderr


def test_a_line_from_a_pipe_is_scored_without_waiting_for_more():
    with subprocess.Popen(
        [*DRIFTWIRE, "score", "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        for index in range(3):
            process.stdin.write(b'{"logits": [3, 1]}\n')
            process.stdin.flush()
            assert select.select([process.stdout], [], [], 20)[0]
            assert process.stdout.readline() == b'{"index":%d,"score":2.0}\n' % index
    assert process.returncode == 0


def test_a_closed_pipe_ends_it_quietly():
    command = [*DRIFTWIRE, "score", npy("day", np.tile(NORMAL, (10, 1)))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b'{"index":0,')
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_file_is_read_without_loading_libraries_that_it_does_not_need():
    command = [sys.executable, "-X", "importtime", "-m", "stream", "score", npy("day", NORMAL[:50])]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert loaded & {"numpy", "kafka", "river", "jinja2", "pyarrow", "httpx"} == {"numpy"}
