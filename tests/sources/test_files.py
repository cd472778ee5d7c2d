import gzip
import io
import json
import lzma
import pickle
import random
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from monitors import logit_gap
from stream.basics.errors import Failure
from stream.sources.files import delimited
from stream.sources.files.grid import Grid
from stream.sources.files.source import FileSource
from stream.sources.guessing.guess import Hints
from tests.decoding.cases import SAMPLES
from tests.decoding.reading import START, column, monitor, rows

ROWS = [[1.5, -2.25, 0.5], [0.25, 3.0, 1.0], [-1.0, 0.5, 4.75], [2.0, 2.0, 0.5]]
GAPS = logit_gap(ROWS).tolist()
LINES = "".join(json.dumps({"id": at, "logits": row}) + "\n" for at, row in enumerate(ROWS))
PLAIN = "".join(",".join(map(str, row)) + "\n" for row in ROWS)
TABLE = "id,logit_0,logit_1,logit_2,label\n" + "".join(
    f"r{n},{line},{n}\n" for n, line in enumerate(PLAIN.split())
)


def saved(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def parquet(**columns):
    return saved(lambda file: pq.write_table(pa.table(columns), file))


FILES = {
    "json lines": LINES,
    "with a BOM, CRLF and blank lines": "\ufeff\r\n" + LINES.replace("\n", "\r\n \r\n"),
    "gzipped": gzip.compress(LINES.encode(), mtime=0),
    "bare arrays": "\n".join(map(json.dumps, ROWS)),
    "json array": json.dumps([{"logits": row} for row in ROWS], indent=1),
    "json matrix": json.dumps(ROWS),
    "as jq prints": "\n".join(json.dumps({"logits": row}, indent=2) for row in ROWS),
    "csv": TABLE,
    "tsv": TABLE.replace(",", "\t"),
    "no header": PLAIN,
    "named classes": "cat,dog,bird\n" + PLAIN,
    "as pandas saves": ",0,1,2\n" + "".join(f"{n},{line}\n" for n, line in enumerate(PLAIN.split())),
    "as numpy saves text": saved(np.savetxt, ROWS),
    "decimal commas": "\ufeff" + TABLE.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
    "title and upper case": "Export of 2026,,,,\n\n" + TABLE.upper() + ",,,,\n",
    "a Unicode minus": TABLE.replace("-", "\N{MINUS SIGN}"),
    "console output": "".join(
        f"Partition:0\tOffset:{at}\t{line}\n" for at, line in enumerate(LINES.splitlines())
    ),
    "array in a cell": "id,logits\n" + "".join(f'r,"{row}"\n' for row in ROWS),
    "npy": saved(np.save, np.array(ROWS, ">f2", order="F")),
    "npz": saved(np.savez, logits=ROWS, labels=[0, 1, 2, 0]),
    "npz of one": saved(np.savez_compressed, ROWS),
    "parquet list": parquet(id=list("abcd"), logits=ROWS),
    "parquet columns": parquet(**{f"logit_{k}": [row[k] for row in ROWS] for k in range(3)}),
}


@pytest.fixture
def opened(tmp_path):
    def opened(content, config=None, *, suffix="", **options):
        (tmp_path / "outputs.npz").write_bytes(content.encode() if isinstance(content, str) else content)
        return FileSource(f"{tmp_path}/outputs.npz{suffix}", config, **options)

    return opened


def read(file, name="score"):
    portions = list(file.read())
    if not any(np.isfinite(column(portion, "score", file.monitor.name)).any() for portion in portions):
        raise file.nothing_scored()
    return [value for portion in portions for value in column(portion, name, file.monitor.name)]


def rejected(file):
    events = [event for portion in file.read() for event in rows(portion, file.monitor.name)]
    return {event["offset"]: event["reason"] for event in events if "reason" in event}


@pytest.mark.parametrize("name", FILES)
def test_every_kind_gives_the_same_scores_with_no_config(name, opened, monkeypatch):
    assert read(opened(FILES[name])) == GAPS
    piped = FILES[name].encode() if isinstance(FILES[name], str) else FILES[name]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
    assert read(FileSource("-")) == GAPS


@pytest.mark.parametrize("name", ["json lines", "csv", "no header", "npy", "npz", "parquet list"])
def test_a_topics_monitor_reads_a_file(name, opened):
    fields = {"logits": "outputs.logits", "time": "$header.ce_time"}
    config = monitor(format="inference_protobuf", fields=fields, where={"$header.pipeline": "a"})
    assert read(opened(FILES[name], config)) == GAPS


@pytest.mark.parametrize(
    ("content", "bad"),
    [
        (LINES + '\n{"logits": [1,\n\xff\0\n' + LINES, {6: "undecodable", 7: "undecodable"}),
        (
            TABLE + "r,1,,2,0\n\nr,1,x,2,0\nr,1,2\nTotal,1,2,3,4",
            {6: "missing_field", 8: "not_numeric", 9: "bad_shape", 10: "bad_shape"},
        ),
        ("id,similarity\na,n/a\nb,0.5\nc,0.25\nd,0.5\n", {2: "not_numeric"}),
        (
            parquet(logits=[[1.0, 2.0], None, [1.0, None], [1.0, 2.0, 3.0]]),
            {2: "missing_field", 3: "not_finite"},
        ),
        (saved(np.save, [[1, 2], [1, np.nan]]), {2: "not_finite"}),
    ],
)
def test_bad_rows_are_reported_with_their_line(content, bad, opened):
    assert rejected(opened(content)) == bad


def test_line_numbers_hold_across_chunks_and_an_oversized_line(opened):
    file = opened(LINES * 20_000 + '{"logits":[' + "1," * 2**24 + "1]}\n" + LINES + "{")
    assert (rejected(file), file.progress) == ({80_001: "too_large", 80_006: "undecodable"}, 1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        (TABLE.encode("utf-16"), "save it as UTF-8"),
        ('{"logits": [1, NaN]}\n', "no row .* line 1: a NaN"),
        ('{"a": [-1.5, 2], "b": [3, -4]}\n', "could be 'a' or 'b'"),
        ("logit_0,logit_1\r\n\r\n", "a header and no rows: 'logit_0,logit_1'"),
        ("score\n", "a header and no rows"),
        (pickle.dumps(ROWS), "a Python pickle"),
        (gzip.compress(pickle.dumps(ROWS, protocol=2), mtime=0), "a Python pickle"),
        (lzma.compress(LINES.encode()), "compressed, and not with gzip"),
        (saved(lambda file: feather.write_feather(pa.table({"logits": ROWS}), file)), "Arrow or Feather"),
        ("version https://git-lfs.github.com/spec/v1\nsize 12\n", "Git LFS pointer"),
        ("<!DOCTYPE html>\n<title>404</title>", "a web page"),
        ('{"logits": [[1], [2]]}\n', "--binary"),
        (PLAIN.replace("\n", ",1\n"), "no field is clearly .* --field"),
        ("id,logits\nr,[1.5,2.5,3.5,4.5]\n", "line 2 is cut into cells"),
        (TABLE.replace(",1\n", ',"1\n'), "a quote on line 3 is never closed"),
        ("logit_0,logit_1,logit_2\n1.5,2.5,(3.5)\n", "line 2: class '2': expected a number"),
        ("a,a\n1.5,2.5\n", "two columns are named 'a'"),
        (saved(np.savez, a=ROWS, b=ROWS[:2]), "holds the arrays 'a', 'b'; name one"),
        (saved(np.save, np.array([{}]), allow_pickle=True), "cannot read"),
        (FILES["gzipped"][:-9], "cannot read"),
    ],
)
def test_what_is_broken_or_ambiguous_gets_a_message(content, cause, opened):
    with pytest.raises(Failure, match=cause):
        read(opened(content))


@pytest.mark.parametrize("name", ["bare arrays", "json matrix", "csv", "npy"])
def test_rows_with_no_field_of_that_name_are_read_by_the_default_monitor(name, opened):
    assert read(opened(FILES[name], monitor())) == GAPS


@pytest.mark.parametrize("content", ["0.5\n0.25\n", "Similarity\n0,5\n0,25\n", saved(np.save, [0.5, 0.25])])
def test_one_number_a_row_is_alignment(content, opened):
    config = monitor(score={"kind": "alignment_likelihood"}, fields={"alignment": "similarity"})
    assert read(opened(content)) == read(opened(content, config)) == [0.5, 0.25]


def test_a_mistyped_column_is_not_guessed_around(opened):
    with pytest.raises(Failure, match="has no column logtis"):
        opened(FILES["array in a cell"], monitor(fields={"logits": "logtis"}))


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_gives_events_or_a_message(name, opened):
    rng, sound = random.Random(0), FILES[name].encode() if isinstance(FILES[name], str) else FILES[name]
    for _ in range(25):
        at = rng.randrange(len(sound))
        try:
            scores = read(opened(sound[:at] + rng.randbytes(1) + rng.choice([sound[at + 1 :], b""])))
        except Failure:
            continue
        assert np.isfinite(scores).any()


def test_one_array_of_an_archive_can_be_named(opened):
    archive = saved(np.savez, near=ROWS, scores=[0.5, 0.25])
    assert (read(opened(archive, suffix=":near")), read(opened(archive, suffix=":scores"))) == (
        GAPS,
        [0.5, 0.25],
    )


def test_an_array_is_not_logits_if_its_name_or_its_numbers_say_otherwise(opened):
    classes = np.arange(30)[:, None] % 3
    assert read(opened(saved(np.save, classes)), "predicted") == ["0", "1", "2"] * 10
    assert read(opened(saved(np.savez, y_pred_proba=[0.5, 0.9]))) == pytest.approx([0, np.log(9)])
    for content in saved(np.savez, features=ROWS), saved(np.save, classes * [1, 7]):
        with pytest.raises(Failure, match=r"--field|--values"):
            opened(content)


def test_a_dump_keeps_its_timestamps_keys_and_headers():
    file = FileSource(str(SAMPLES / "dump-kcat.jsonl"), monitor(segment_by=["$key", "$header.model"]))
    [scored] = file.read()
    assert column(scored, "segment") + column(scored, "time") == [
        '{"$header.model":"triage","$key":"req-7"}',
        START,
    ]


def test_parquet_times_and_nested_fields(opened):
    times = pa.array([START * 1000 + 999] * 4, pa.timestamp("us", "Europe/Oslo"))
    content = parquet(ts=times, out=[{"z": row} for row in ROWS])
    assert (read(opened(content)), read(opened(content), "time")) == (GAPS, [START] * 4)


@pytest.mark.parametrize("header", ["Model,Outputs\nid,score", "id,score\ntext,float"])
def test_of_two_rows_above_two_columns_the_header_has_the_usual_names(header, opened):
    assert read(opened(f"{header}\n1,0.5\n2,0.25\n", hints=Hints(values="alignment")))[-2:] == [0.5, 0.25]


@pytest.mark.parametrize(
    ("start", "repeated", "end", "cause"),
    [("", "1.5,", "1", "limit is 262,144 classes"), ('{"pad": "', "x" * 17, '"}', "larger than 16 MiB")],
)
def test_a_file_past_a_limit_is_refused_by_that_limit(start, repeated, end, cause, opened):
    with pytest.raises(Failure, match=cause):
        opened(start + repeated * 10**6 + end)


@pytest.mark.parametrize("first_cells", [["total"], ["a", "total", "b"], ["a"] * 499 + ["Total"]])
def test_rows_that_start_with_total_are_events_wherever_a_chunk_ends(first_cells, opened, monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK_CHARS", 1)
    monkeypatch.setattr(delimited, "_SAMPLE_BYTES", 300)
    for extra in range(16):
        cells = ["a"] * extra + first_cells * (500 // len(first_cells)) + ["a", "a"]
        assert rejected(opened("kind,logit_0,logit_1\n" + "".join(f"{c},1.5,-2\n" for c in cells))) == {}


def test_summary_rows_at_the_end_are_no_events_wherever_a_chunk_ends(opened, monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK_CHARS", 1)
    for size in range(30, 47):
        text = "id,logit_0,logit_1\n" + "r,1.5,-2\n" * size + 'Total,45,-60\n"Mean",1.5,-2\n\n'
        assert rejected(opened(text)) == {size + 2: "bad_shape", size + 3: "bad_shape"}


def test_console_output_keeps_its_timestamps_keys_and_headers(opened):
    text = f'CreateTime:{START}\tPartition:2\tmodel:a,ce_id:7\tkey:1\t{{"logits": [3,\t1]}}\n'
    [portion] = opened(text, monitor(segment_by=["$key", "$header.model"])).read()
    assert [column(portion, name)[0] for name in ("segment", "time", "score")] == [
        '{"$header.model":"a","$key":"key:1"}', START, 2,
    ]  # fmt: skip


def test_a_label_column_is_no_class(opened):
    assert read(opened("a,b,c,Odd\n" + PLAIN.replace("\n", ",0.5\n"), hints=Hints(ignored="odd"))) == GAPS


@pytest.mark.parametrize(
    ("delimiter", "point", "end"), [(",", ".", "\n"), (";", ",", "\r\n"), (" ", ".", "\n")]
)
def test_plain_lines_give_what_the_csv_parser_gives(delimiter, point, end, opened, monkeypatch):
    rng = random.Random(0)
    odd = [
        "",
        " ",
        "x",
        ".5",
        "+1",
        "1e2",
        "-Infinity",
        "nan",
        "[1]",
        "1,5",
        "1.5",
        '"2"',
        '"a\nb"',
        "é",
        "\r",
    ]
    lines = [delimiter.join(["id", "z_a", "z_b", "z_c", "model"])]
    for at in range(3000):
        numbers = [f"{rng.gauss(0, 3):.3f}".replace(".", point) for _ in range(3)]
        cells = [str(at), *numbers, rng.choice("12")]
        if at > 300 and rng.random() < 0.05:
            place = rng.randrange(5)
            cells[place : place + rng.choice([0, 1, 1, 2])] = [rng.choice(odd)]
        lines.append(delimiter.join(rng.choices([cells, [""] * 5, [" "] * 5], [200, 1, 1])[0]))
    config = monitor(fields={"logits": "z_*", "id": "id"}, segment_by=["model"])
    monkeypatch.setattr(delimited, "_CHUNK_CHARS", 1)
    grids, make = [], Grid.of

    def events(of):
        monkeypatch.setattr(Grid, "of", of)
        return [row for scored in opened(end.join(lines), config).read() for row in rows(scored)]

    assert events(lambda *given: grids.append(make(*given)) or grids[-1]) == events(lambda *_: None)
    assert 50 < sum(grid is not None for grid in grids) < len(grids)
