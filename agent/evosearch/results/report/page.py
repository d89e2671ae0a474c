"""Puts the page together. Jinja escapes every text, and the script writes only text nodes."""

import secrets
from functools import cache
from importlib.resources import files
from pathlib import Path

import jinja2

from evosearch.results import wording
from evosearch.results.records import records
from evosearch.results.report import charts, tallies, winner
from evosearch.results.report.archive import archive
from evosearch.results.stored import Run
from evosearch.runs import folder as folders
from evosearch.task import units


def write_report(run: Run) -> Path:
    task, history, result = run
    rows = sorted(records(history, task), key=lambda record: record.query)
    page = _template().render(
        name=result.folder.resolve().name,
        task=task,
        result=result,
        screen=result.screen,
        headline=wording.headline(result),
        outcome=wording.outcome(result),
        warnings=list(wording.warnings(result)),
        findings=list(wording.findings(result)),
        winner=winner.shown(run),
        charts=charts.figures(run, rows),
        earnings=tallies.earnings(rows),
        waste=tallies.waste(rows),
        archive=archive(rows),
        sign=task.sign,
        nonce=secrets.token_hex(),
    )
    folders.write(path := result.folder / folders.REPORT, page)
    return path


@cache
def _template() -> jinja2.Template:
    jinja = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    jinja.filters |= {"number": units.number, "duration": units.duration, "count": "{:,}".format}
    assets = files(__package__) / "assets"
    verbatim = {
        "style": assets / "page.css",
        "script": assets / "page.js",
        "plotly": files("plotly") / "package_data" / "plotly.min.js",
    }
    jinja.globals |= {name: file.read_text("utf-8") for name, file in verbatim.items()}
    return jinja.get_template("page.html.jinja")
