from pathlib import Path

import pytest

from stream.basics.errors import BadUsage
from stream.config.load import load_config
from tests.live import driftwire

MONITORS = "monitors:\n  - name: m\n    topic: t\n"
SASL = "kafka:\n  security_protocol: SASL_SSL\n  sasl:\n    mechanism: PLAIN\n    username: u\n    password: "


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "config.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        return load_config(tmp_path / "config.yaml")

    return load


def test_the_example_config_loads():
    config = load_config(Path(__file__).parents[2] / "config.yaml")
    assert [monitor.name for monitor in config.monitors] == ["classifier", "captions"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(load, encoding):
    assert load(("---\n\n" + MONITORS).replace("\n", "  \r\n").encode(encoding)) == load(MONITORS)


@pytest.mark.parametrize("password", ["0123", "1.10", "no", "1e3", "123456", "12:30", "2026-01-01", "0x1F"])
def test_a_password_stays_as_typed(load, password):
    assert load(f"{SASL}{password}\n{MONITORS}").kafka.sasl.password.get_secret_value() == password


def test_variables_are_filled_in_as_text(load, monkeypatch):
    monkeypatch.setenv("SECRET", "a: [b] #c")
    config = load(f"name: ${{UNSET:-prod}}\n{SASL}${{SECRET}}$${{kept}}\n{MONITORS}")
    assert (config.name, config.kafka.sasl.password.get_secret_value()) == ("prod", "a: [b] #c${kept}")
    assert "#c" not in repr(config)


def test_a_command_needs_only_the_secrets_that_it_uses(tmp_path):
    forward = "forward:\n  receivers:\n    - {name: chat, kind: slack, url: '${UNSET_HOOK}'}\n"
    (tmp_path / "config.yaml").write_text(f"{SASL}${{UNSET_PASSWORD}}\n{MONITORS}{forward}")
    (tmp_path / "rows.jsonl").write_text('{"logits": [3, 1]}\n')
    assert '"score":2' in driftwire("score", "rows.jsonl", cwd=tmp_path).stdout.replace(" ", "")
    for command in (
        ["run"],
        ["replay", "rows.jsonl", "--publish", "t2"],
        ["replay", "rows.jsonl", "--reference", "live"],
    ):
        assert "UNSET_PASSWORD" in driftwire(*command, cwd=tmp_path).stderr


def test_files_are_found_beside_the_config(load, tmp_path):
    assert load(MONITORS + "    reference: {file: r.json}").monitors[0].reference.file == str(
        tmp_path / "r.json"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            MONITORS + "    treshold: {}",
            r"monitors\[0\].treshold: unknown key; did you mean threshold\? allowed: name, ",
        ),
        (MONITORS + "    score: {kind: logit_gap, tau: 1}", "score.tau: unknown key; allowed: kind, top_n$"),
        (MONITORS + "    score: {kind: gap}", "score.kind: found 'gap'; should be one of 'logit_gap', "),
        (
            MONITORS + "    threshold: {kind: quantile, rate: 5}",
            "threshold.rate: found 5; should be less than 1",
        ),
        (MONITORS + "    window: {size: 60}", "window.size: found 60; a duration is a number and a unit"),
        (MONITORS + "    topic: u", "line 4, column 5: 'topic' is given twice"),
        (MONITORS + "\ttopic: u", "line 4.*not tabs"),
        (MONITORS + "  - {name: m, topic: u}", "'m' is used twice"),
        (MONITORS + "  - {name: n}", r"monitors\[1\] needs `topic`"),
        (MONITORS + "  - {name: n, topic: t, fields: {time: ts}}", "must share one fields.time"),
        (MONITORS + "alerts: {topic: t}", "topic 't' has two uses"),
        (MONITORS + "kafka: {bootstrap_servers: 'PLAINTEXT://h:9092'}", "host:port, such as"),
        (MONITORS + "alerts:", "alerts: is empty"),
        (MONITORS + "name: ${UNSET_NAME}", "UNSET_NAME}, which is not set"),
        (MONITORS + "kafka: {bootstrap_servers: ${HOST}}", "in quotes"),
        ((MONITORS + "# é").encode("cp1252"), "save it as UTF-8"),
        ("", "must be a YAML mapping"),
        ("a: &a [*a]", "nested too deeply"),
        (
            "a: &a [x, x]\n"
            + "".join(
                f"{b}: &{b} [*{a}, *{a}, *{a}, *{a}]\n"
                for a, b in zip("abcdefghijklm", "bcdefghijklmn", strict=True)
            ),
            "too large",
        ),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(BadUsage, match=message):
        load(text)


@pytest.mark.parametrize(
    "text",
    [
        f"{SASL}[hunter2\n",
        f"{SASL}[hunter2]\n",
        f"{SASL}*hunter2\n",
        f"{SASL}!hunter2\n",
        "name: ${SECRET}\n",
        "kafka: {bootstrap_servers: 'u:hunter2@h'}\n",
    ],
)
def test_a_mistake_shows_no_secret(load, text, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2!")
    with pytest.raises(BadUsage) as error:
        load(text + MONITORS)
    assert "hunter2" not in str(error.value)


def test_a_bad_config_exits_2_in_one_line(tmp_path):
    run = driftwire("run", cwd=tmp_path)
    assert (run.returncode, run.stdout, len(run.stderr.splitlines())) == (2, "", 1)
