"""`driftwire calibrate`."""

from pathlib import Path
from typing import Any

import click

from monitors.calibration.boundary import Goal
from stream.basics.errors import BadUsage
from stream.calibrate.request import KINDS, Request, chosen_score
from stream.calibrate.run import run
from stream.cli.options import config_option
from stream.cli.source_options import (
    Between,
    from_option,
    guessing_options,
    inputs_of,
    monitor_option,
    report_option,
    to_option,
)
from stream.sources.guessing.guess import Hints
from stream.sources.span import Span

SHARE = Between(0, 1, min_open=True)


@click.command("calibrate")
@click.argument("source", required=False)
@click.option("--normal", metavar="FILE", help="Normal events; the same as SOURCE.")
@click.option("--outliers", metavar="FILE", help="Events that should be flagged.")
@click.option("--label", metavar="FIELD", help="The field of SOURCE that marks outliers, as 1, true or ood.")
@click.option(
    "--outlier-label", metavar="VALUE", multiple=True, help="The value that marks them, if it is another."
)
@click.option("--beta", type=Between(0.01, 100), help="Seek the best F-beta, in place of the best F1.")
@click.option("--accuracy", is_flag=True, help="Seek the best accuracy.")
@click.option("--precision", type=SHARE, help="Require this precision.")
@click.option("--recall", type=SHARE, help="Require this recall.")
@click.option(
    "--outlier-share",
    type=Between(0, 1, min_open=True, max_open=True),
    help="The share of outliers expected in production, for which precision is stated.",
)
@click.option(
    "--score", type=click.Choice(["best", *KINDS]), help="[default: the monitor's; with no config, best]"
)
@click.option("--top-n", type=click.IntRange(2), metavar="N", help="Take the logit gap over the top N.")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The reference file.  [default: reference.json, or MONITOR.reference.json beside the config]",
)
@report_option
@click.option("--json", "as_json", is_flag=True, help="Print the figures as one JSON object.")
@config_option
@monitor_option
@from_option
@to_option
@guessing_options
def command(
    source: str | None, normal: str | None, outliers: str | None, label: str | None,
    outlier_label: tuple[str, ...], beta: float | None, accuracy: bool, precision: float | None,
    recall: float | None, outlier_share: float | None, score: str | None, top_n: int | None,
    output: Path | None, report: Path | None, as_json: bool, config_path: Path, monitor: str | None,
    start: str | None, end: str | None, **hinted: Any,
) -> None:  # fmt: skip
    """Choose a score and a threshold from a development set, and write a reference file.

    Give --normal and --outliers, or one SOURCE with --label, or only normal events: a file, or with none
    the monitor's topic from --from to --to.
    """
    _check_sources(source, normal, outliers, label, outlier_label)
    goal, span = _goal(beta, accuracy, precision, recall), Span.parse(start, end)
    if not (source or normal or config_path.exists()):
        raise BadUsage(f"give --normal FILE, or a config that names a topic; there is none at {config_path}")
    inputs = inputs_of(source or normal, config_path, monitor, Hints(**hinted)).narrowed(monitor)
    asked = chosen_score(score, top_n, inputs.only_monitor())
    request = Request(
        asked, goal, outlier_share, outliers=outliers, label=label, outlier_labels=outlier_label
    )
    run(inputs, span, request, output=output, report=report, as_json=as_json)


def _check_sources(
    source: str | None, normal: str | None, outliers: str | None, label: str | None, values: tuple[str, ...]
) -> None:
    if source and normal:
        raise BadUsage("give the normal events as SOURCE or with --normal, not both")
    if label and (outliers or not (source or normal)):
        raise BadUsage(
            "--label is for one file that holds both classes: driftwire calibrate FILE --label FIELD"
        )
    if values and not label:
        raise BadUsage("--outlier-label needs --label, the field that holds it")
    if outliers == (source or normal) and outliers:
        raise BadUsage("the normal events and the outliers are the same file; to split one, use --label")


def _goal(beta: float | None, accuracy: bool, precision: float | None, recall: float | None) -> Goal | None:
    goals = [
        Goal("f", beta or 0),
        Goal("accuracy", accuracy),
        Goal("precision", precision or 0),
        Goal("recall", recall or 0),
    ]
    if len(given := [goal for goal in goals if goal.value]) > 1:
        raise BadUsage("give only one of --beta, --accuracy, --precision and --recall")
    return given[0] if given else None
