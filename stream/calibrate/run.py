"""A whole calibration, from its inputs to the files that it writes."""

import json
import sys
from pathlib import Path

from monitors.words import counted
from stream.basics.errors import BadUsage, Failure
from stream.calibrate.choices import Calibration, calibrate
from stream.calibrate.dataset import read_dataset
from stream.calibrate.display import page, show
from stream.calibrate.findings import FLIPPED, Findings
from stream.calibrate.request import Request
from stream.pipeline.references import ReferenceFile, is_reference_file
from stream.sources.inputs import Inputs
from stream.sources.span import Span
from stream.sources.targets import check_report, check_target, write
from stream.views.text import printable


def run(
    inputs: Inputs, span: Span, request: Request, *, output: Path | None, report: Path | None, as_json: bool
) -> None:
    monitor, folder = inputs.only_monitor(), inputs.config_path.parent
    output = output or folder / (f"{monitor.name}.reference.json" if monitor else "reference.json")
    check_target(output, "a reference file", is_reference_file)
    if report:
        check_report(report)
        if report.resolve() == output.resolve():
            raise BadUsage("--report and --output name the same file")
    result = calibrate(read_dataset(inputs, span, request), request)
    if report and result.threshold is None:
        raise BadUsage(f"--report shows scores, and {result.data.source} holds classes alone")
    findings = Findings(result, _named_from(folder, output) if _save(result, output) else None)
    if report:
        write(report, page(findings))
    if as_json:
        print(json.dumps(findings.document()))
        for warning in findings.warnings():
            print(printable(warning), file=sys.stderr)
    else:
        show(findings)
    if result.flipped:
        raise Failure(FLIPPED)


def _save(result: Calibration, path: Path) -> bool:
    if result.flipped or not (references := result.references()):
        return False
    segments = "" if "" in references else f" in {counted(len(references), 'segment')}"
    events = sum(reference.count for reference in references.values())
    file = ReferenceFile.of(
        references, score=result.score, values=result.data.monitor.values, source=result.data.source
    )
    write(path, file.text(), f": {events:,} normal events{segments}")
    return True


def _named_from(folder: Path, path: Path) -> str:
    """A config names files from its own folder."""
    folder, path = folder.absolute(), path.absolute()
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path)
