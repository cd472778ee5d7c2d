"""What is named for each kind of incident and of cause."""

import math

import pytest

from tests.explain.traffic import (
    ONSET,
    causes,
    configure,
    explained,
    in_build_72,
    incident,
    messages,
    run,
    scaled,
    true_classes,
    write,
)


@pytest.fixture(autouse=True)
def _configured(_in_an_empty_folder):
    configure()


def number(message):
    return int(message["id"][1:])


def as_class_0(message):
    message["logits"].sort(reverse=True)


def test_a_slice_that_got_worse_is_named_with_its_figures_and_its_segment_by():
    file = write(messages(in_build_72(scaled)))
    lines = run("explain", incident("drift", file)[:8], file).stdout.splitlines()
    assert lines[3:5] == [
        "client.build = 72 holds 100% of the extra flags: 100% of its events are flagged, "
        "against 4.6% before. It is 24% of the traffic.",
        "segment_by: [client.build] would have isolated it.",
    ]


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("drift", lambda message: scaled(message, 10)),
        ("class_mix", as_class_0),
        ("invalid_rate", lambda message: message.pop("logits")),
        ("invalid_rate", lambda message: message["logits"].append(0)),
    ],
)
def test_each_kind_of_incident_is_traced_to_its_slice(kind, change):
    found = explained(kind, write(messages(in_build_72(change))))
    assert causes(found, "change") == [("client.build", "72", "worse")]


def test_a_model_that_logs_only_its_class_is_explained():
    rows = messages(in_build_72(as_class_0))
    for row in rows:
        logits = row.pop("logits")
        row["intent"] = ["refund", "order", "other"][logits.index(max(logits))]
    configure(fields={"predicted": "intent"})
    found = explained("class_mix", write(rows))
    assert (causes(found), found["troubled"]) == ([("client.build", "72")], "predicted as refund")


def test_stuck_outputs_are_traced_to_an_input_that_went_constant():
    found = explained("stuck", write(messages(lambda message: message.update(amount=0, logits=[2, 0, 0]))))
    assert causes(found, "change") == [("amount", "0", "everywhere")]


@pytest.mark.parametrize(("earlier", "change"), [(40, "grew"), (math.inf, "new")])
def test_a_bad_slice_that_grew_or_is_new_is_told_from_one_that_got_worse(earlier, change):
    rows = messages()
    for index, row in enumerate(rows):
        if (index + 1) % (earlier if index < ONSET else 3) == 0:
            row["locale"] = "tr"
            scaled(row)
    assert causes(explained("drift", write(rows)), "change") == [("locale", "tr", change)]


def test_a_range_of_numbers_is_found():
    (cause,) = explained("drift", write(messages(lambda m: m["amount"] >= 100 and scaled(m))))["causes"]
    assert (cause["field"], cause["value"][:2]) == ("amount", ">=")
    assert float(cause["value"][2:]) == pytest.approx(100, abs=3)


def test_many_bad_values_of_one_field_are_named_together():
    rows = messages(lambda m: number(m) * 7 % 60 < 12 and scaled(m))
    (cause,) = explained("drift", write(row | {"host": f"h{number(row) * 7 % 60}"} for row in rows))["causes"]
    assert (cause["field"], set(cause["value"].split(", "))) == ("host", {f"h{host}" for host in range(12)})


def test_errors_are_traced_by_the_actuals_in_the_messages():
    rows = messages(size=9000)
    for row, actual in zip(rows, true_classes(rows, 6000), strict=True):
        row["y"] = actual if number(row) % 2 else None
    configure(fields={"logits": "logits", "actual": "y"})
    found = explained("accuracy", write(rows))
    assert (causes(found), found["troubled"]) == ([("client.build", "72")], "wrong")


def test_a_field_that_went_missing_is_found():
    rows = messages(lambda m: number(m) % 4 == 0 and m.pop("locale") and scaled(m))
    assert causes(explained("drift", write(rows)), "test") == [("locale", "missing", "missing")]


def test_a_change_of_unit_in_all_events_is_found():
    rows = messages(lambda m: m.update(amount=100 * m["amount"]) or scaled(m, 0.5))
    (cause,) = explained("drift", write(rows))["causes"]
    assert cause["sentence"] == "amount is 100 times larger than before, in all events."


def test_what_changed_within_the_slice_is_told():
    rows = messages(in_build_72(lambda m: m.update(amount=1000 * m["amount"]) or scaled(m)))
    first = explained("drift", write(rows))["causes"][0]
    assert first["field"] == "client.build"
    assert "In its events, amount is 1,000 times larger than before." in first["sentence"]


def test_a_fault_that_takes_two_fields_names_both():
    found = explained(
        "drift", write(messages(in_build_72(lambda m: m["locale"] != "de" or scaled(m)), size=6000))
    )
    assert causes(found, "also") == [("client.build", "72", {"locale": "de"})]
    assert found["segment_by"] == ["client.build", "locale"]


def test_no_cause_is_named_among_ids_times_copies_of_the_output_and_earlier_changes():
    rows = messages(lambda m: number(m) % 3 == 0 and scaled(m))
    for index, row in enumerate(rows):
        row |= {"confidence": 1 / (1 + 2 * math.exp(-max(row["logits"]))), "sent": row["ts"] - 5}
        row |= {"counter": index, "batch": f"b{index // 500}", "release": "ab"[index > ONSET - 400]}
    found = explained("drift", write(rows))
    assert (found["causes"], found["ignored"]) == ([], {"confidence": "output", "sent": "time"})
    assert found["notes"] == [
        "No field explains it: none changed at its onset, or sets the extra flags apart."
    ]


def test_messages_that_cannot_be_decoded_are_not_blamed_on_their_missing_fields():
    rows = ['{"logits": [1,' if at >= ONSET and at % 3 == 0 else row for at, row in enumerate(messages())]
    found = explained("invalid_rate", write(rows), options=["--messages"])
    assert (found["causes"], found["examples"][0]["message"]) == ([], '{"logits": [1,')


def test_an_earlier_incident_is_not_taken_for_normal():
    rows = messages(in_build_72(scaled), size=9000, onset=6500)
    for row in rows[2500:4000]:
        in_build_72(scaled)(row)
    last = run("replay", write(rows)).stdout.split("\n\n")[0][-9:-1]
    assert "against 5" in run("explain", last, "events.jsonl").stdout.splitlines()[1]


@pytest.mark.parametrize(
    ("fault", "cause"), [(in_build_72(scaled), ("client.build", "72")), (scaled, ("locale", "de"))]
)
def test_a_segments_incident_is_explained_within_it_or_else_by_it(fault, cause):
    configure(segment_by=["locale"], reference={"events": 500})
    assert causes(explained("drift", write(messages(lambda m: m["locale"] == "de" and fault(m))))) == [cause]


def test_a_silence_has_no_events_to_compare():
    configure(silence="1m")
    found = explained("silence", write(messages(lambda m: m.update(ts=m["ts"] + 3_600_000))))
    assert (found["causes"], found["notes"][0][:38]) == ([], "No field explains it: no messages came")


def test_with_no_earlier_events_the_slice_is_still_found():
    normal, file = write(messages(seed=1), "normal.jsonl"), write(messages(in_build_72(scaled), onset=0))
    found = explained("drift", file, "--reference", normal)
    assert causes(found)[0] == ("client.build", "72")


def test_rows_of_a_batched_message_have_their_own_fields_and_examples_give_their_row():
    rows = messages(in_build_72(scaled))
    batches = [
        {"ts": part[0]["ts"], "rows": [row["client"] for row in part]}
        | {name: [row[name] for row in part] for name in ("id", "logits")}
        for part in (rows[at : at + 8] for at in range(0, len(rows), 8))
    ]
    found = explained("drift", write(batches))
    assert (causes(found), found["segment_by"]) == ([("rows.*.build", "72")], None)
    worst = min(rows, key=lambda row: max(row["logits"]))
    place = {"offset": number(worst) // 8 + 1, "row": number(worst) % 8, "id": worst["id"]}
    assert place.items() <= found["examples"][0].items()
