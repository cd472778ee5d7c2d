"""Templates into pages. A page holds its style and scripts, and its policy lets nothing else load or run."""

import base64
import hashlib
import shlex
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from monitors.words import counted, duration
from stream.views import words
from stream.views.charts import as_json
from stream.views.incidents import IncidentRecord, to_ms

HERE = Path(__file__).parent
STYLES = ("vendor/uplot-1.6.32.min.css", "style.css")
SCRIPTS = ("vendor/uplot.LICENSE", "vendor/uplot-1.6.32.min.js", "charts.js")
LIVE_SCRIPTS = (*SCRIPTS, "vendor/idiomorph-0.8.0.min.js", "live.js")


def render(template: str, *, live: bool = False, **values: Any) -> str:
    page = {"style": _bundle(STYLES), "script": _script(live), "policy": policy(live=live)}
    return _templates().get_template(template).render(**page, **values)


@cache
def policy(*, live: bool) -> str:
    """The Content-Security-Policy. A report reaches nothing, and the live page only its worker."""
    reach = "'self'" if live else "'none'"
    return (
        f"default-src 'none'; style-src {_hash(_bundle(STYLES))}; script-src {_hash(_script(live))}; "
        f"img-src data:; connect-src {reach}; form-action {reach}; base-uri 'none'"
    )


def _script(live: bool) -> Markup:
    return _bundle(LIVE_SCRIPTS if live else SCRIPTS)


@cache
def _bundle(names: tuple[str, ...]) -> Markup:
    texts = {name: (HERE / "assets" / name).read_text("utf-8") for name in names}
    return Markup("\n".join(f"/* {text} */" if "LICENSE" in name else text for name, text in texts.items()))


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _download(incident: IncidentRecord) -> str:
    """The incident's alerts as a JSON array in a link, which works in a saved page too."""
    alerts = ",\n".join(alert.model_dump_json() for alert in incident.alerts)
    return f"data:application/json;base64,{base64.b64encode(f'[{alerts}]'.encode()).decode()}"


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for word in words.percent, words.number, counted, duration, words.moment, words.place, words.sentence:
        templates.filters[word.__name__] = word
    templates.filters |= {"download": _download, "json": as_json, "shell": shlex.join, "ms": to_ms}
    return templates
