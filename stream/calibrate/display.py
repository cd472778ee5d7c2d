"""Findings at a terminal, and as a page."""

from rich.console import Console
from rich.text import Text

from monitors.scoring.settings import AlignmentScore
from stream.calibrate.findings import FLIPPED, HEADER, Findings
from stream.pipeline.references import score_name
from stream.views.console import print_facts
from stream.views.text import printable

NAME, CELL = 20, 19  # widths that fill 80 columns


def show(findings: Findings) -> None:
    console, result = Console(highlight=False, markup=False, emoji=False), findings.result
    console.print(
        Text.assemble((printable(result.data.source), "bold"), f": {findings.events()}"), soft_wrap=True
    )
    if table := _table(findings):
        console.print("", *table, sep="\n", soft_wrap=True)
    if result.flipped:
        return
    console.print()
    title = "classes alone" if result.threshold is None else score_name(result.score)
    print_facts(console, title, findings.figures().items())
    for note in findings.notes():
        console.print(f"\n{note}")
    for warning in findings.warnings():
        console.print(f"\n{printable(warning)}", style="yellow")
    whose = "your monitor" if result.data.monitor.name == "file" else f"monitor {result.data.monitor.name}"
    console.print(f"\nSet these keys of {whose} in the config:\n")
    console.print(findings.config(), style="cyan", soft_wrap=True)


def _table(findings: Findings) -> list[Text]:
    chosen, lines = score_name(findings.result.score), []
    for name, estimates in findings.table():
        marked = name == chosen and bool(findings.result.table)
        line = Text(f"{'>' if marked else ' '} {name:<{NAME}}", "bold" if marked else "")
        for each in estimates:
            line.append(f"  {each.value:.3f} ").append(f"{each.low:.3f}-{each.high:.3f}", "dim")
        lines.append(line)
    header = f"  {'with 95% intervals':<{NAME}}  " + "".join(f"{title:<{CELL}}" for title in HEADER[1:])
    return [Text(header.rstrip(), "dim"), *lines] if lines else []


def page(findings: Findings) -> str:
    from stream.views.calibration_report import (
        CalibrationReport,
        PrecisionRecall,
        ReportTable,
    )  # loads jinja2

    result, data, curve = findings.result, findings.result.data, None
    assert result.threshold is not None
    if boundary := result.boundary:
        cuts, point = boundary.curve.landmarks(200), boundary.in_sample
        curve = PrecisionRecall(
            recall=boundary.curve.recall[cuts],
            precision=boundary.curve.precision[cuts],
            chosen_recall=point.recall,
            chosen_precision=point.precision,
        )
    rows = [
        [name, *(f"{each.value:.3f} ({each.low:.3f} to {each.high:.3f})" for each in estimates)]
        for name, estimates in findings.table()
    ]
    chosen = next((at for at, row in enumerate(result.table) if row.score == result.score), None)
    return CalibrationReport(
        source=data.source,
        score=score_name(result.score),
        threshold=result.threshold,
        normal=data.normal.scored_by(result.score).score,
        outliers=data.outliers.scored_by(result.score).score if data.outliers else None,
        curve=curve,
        likelihood=result.score if isinstance(result.score, AlignmentScore) else None,
        figures=findings.figures(),
        tables=[ReportTable(title="Separation, with 95% intervals", header=HEADER, rows=rows, chosen=chosen)]
        if rows
        else [],
        notes=findings.notes(),
        warnings=findings.warnings() + ([f"No config: {FLIPPED}."] if result.flipped else []),
        config=findings.config(),
    ).html()
