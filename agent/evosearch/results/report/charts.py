"""Builds the report's Plotly charts. A point that has a query's number opens that candidate."""

from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape
from itertools import cycle
from typing import Any

from evosearch.evolution.candidate import Family
from evosearch.evolution.policies import Evolution
from evosearch.results import wording
from evosearch.results.records import Record
from evosearch.results.report.diversity import moments
from evosearch.results.stored import Run

Figure = dict[str, Any]

COLOURS = {"generation": "#d98e04", "mutation": "#2f6fd0", "recombination": "#1a9678"}
INK, GREY, RED = "#1c2430", "#8892a0", "#c8452f"
BASELINE_COLOURS = ("#8f5bc4", "#c25b9b", "#7b6a58", "#4a9fb5")
MAX_POINTS = 2000
MAX_ANCESTORS = 150
STRETCHES = 24  # of the run, in the chart of the split


def figures(run: Run, rows: Sequence[Record]) -> dict[str, Figure]:
    """Those for which the run has something to show. `rows` are in the order of their queries."""
    pooled = run.history.opening["policy"] in (None, Evolution.name)
    drawn = {
        "progress": _progress(run, rows),
        "split": _split([row for row in rows if row.family]),
        "diversity": _diversity(run) if pooled else None,
        "ancestry": _ancestry(run, rows),
    }
    return {name: figure for name, figure in drawn.items() if figure}


def _progress(run: Run, rows: Sequence[Record]) -> Figure | None:
    scored = [r for r in rows if r.fate in ("start", "new best", "scored", "twin")]
    if not (scored := [row for row in scored if row.score is not None]):
        return None
    sign, screen, end = run.task.sign, run.result.screen, max(rows[-1].query, 1)
    leaders = scored[:1]
    for row in scored:
        if sign * (row.score or 0) > sign * (leaders[-1].score or 0):
            leaders.append(row)
    leaders = _thinned(leaders)
    best: Figure = {
        "name": "best so far",
        "x": [max(row.query, 0) for row in leaders] + [end],
        "y": [row.score for row in [*leaders, leaders[-1]]],
        "mode": "lines",
        "line": {"shape": "hv", "color": INK, "width": 2.5},
    }
    levels = [
        _level(name, score, end, colour, "dot")
        for (name, score), colour in zip(wording.baselines(screen).items(), cycle(BASELINE_COLOURS))
        if score is not None
    ]
    layout = _layout("Queries", f"Score ({'higher' if sign > 0 else 'lower'} is better)")
    if screen.ledger and screen.frontier is not None:
        levels.append(_level("frontier", screen.frontier, end, RED, "dash"))
        label = {"text": "screen", "textposition": "top left", "font": {"color": GREY}}
        span = {"x0": 0, "x1": screen.ledger.spent.queries, "y0": 0, "y1": 1, "yref": "paper"}
        shade = {"type": "rect", "fillcolor": "#f1f3f6", "line": {"width": 0}, "layer": "below"}
        layout["shapes"] = [span | shade | {"label": label}]
    # A few wild scores must not flatten the rest.
    ranked = sorted((row.score or 0 for row in scored), key=lambda score: sign * score)
    seen = [*best["y"], *(level["y"][0] for level in levels), ranked[len(ranked) // 3]]
    margin = (max(seen) - min(seen)) * 0.08 or abs(seen[0]) * 0.08 or 1
    layout["yaxis"]["range"] = [min(seen) - margin, max(seen) + margin]
    points = _points(_thinned(scored), {"size": 6, "opacity": 0.6})
    return {"data": [*points, *levels, best], "layout": layout}


def _split(rows: Sequence[Record]) -> Figure | None:
    if not rows:
        return None
    width = max(-(-len(rows) // STRETCHES), min(8, len(rows)))
    starts = range(0, len(rows), width)
    stretches = [Counter(row.family for row in rows[at : at + width]) for at in starts]
    bars = [
        {
            "type": "bar",
            "name": family,
            "x": list(starts),
            "y": [stretch[family] / stretch.total() for stretch in stretches],
            "width": [stretch.total() for stretch in stretches],
            "offset": 0,
            "marker": {
                "color": COLOURS[family],
                "opacity": 0.85,
                "line": {"color": "white", "width": 1},
            },
        }
        for family in Family
    ]
    layout = _layout("Queries", "Share of queries", tickformat=".0%", range=[0, 1])
    return {"data": bars, "layout": layout | {"barmode": "stack"}}


def _diversity(run: Run) -> Figure | None:
    if not (seen := list(moments(run))):
        return None
    measures: dict[str, tuple[list[float | None], str]] = {
        "content": ([moment.content for moment in seen], BASELINE_COLOURS[0]),
        "behaviour": ([moment.behaviour for moment in seen], RED),
        "places filled": ([moment.members / run.task.pool.size for moment in seen], GREY),
    }
    lines = [
        {
            "name": name,
            "x": [m.query for m in seen],
            "y": y,
            "mode": "lines",
            "line": {"color": ink},
        }
        for name, (y, ink) in measures.items()
        if any(value is not None for value in y)
    ]
    return {"data": lines, "layout": _layout("Queries", "", tickformat=".0%", range=[0, 1.04])}


def _ancestry(run: Run, rows: Sequence[Record]) -> Figure | None:
    """The nearest ancestors first. One without a score, such as a repaired failure, is skipped."""
    if run.result.best.query is None:
        return None
    by_query = {row.query: row for row in rows}
    family = [run.result.best.query]
    for query in family:
        unmet = (
            parent for parent in dict.fromkeys(by_query[query].parents) if parent not in family
        )
        family += list(unmet)[: MAX_ANCESTORS - len(family)]
    members = [by_query[query] for query in family if by_query[query].score is not None]
    if len(members) < 2:
        return None
    links = [(by_query[p], child) for child in members for p in child.parents if p in family]
    edges = {
        "x": [x for parent, child in links for x in (parent.query, child.query, None)],
        "y": [y for parent, child in links for y in (parent.score, child.score, None)],
        "mode": "lines",
        "line": {"color": "#c3cad4", "width": 1.5},
        "hoverinfo": "skip",
        "showlegend": False,
    }
    layout = _layout("Query", "Score")
    layout["annotations"] = [
        {"x": row.query, "y": row.score, "text": "winner", "ax": -28, "ay": -22, "arrowcolor": GREY}
        for row in members[:1]
    ]
    return {"data": [edges, *_points(members, {"size": 10})], "layout": layout}


def _points(rows: Sequence[Record], marker: dict[str, float]) -> Iterator[Figure]:
    for family, colour in [(None, INK), *COLOURS.items()]:
        if own := [row for row in rows if row.family == family]:
            yield {
                "name": family or "start",
                "x": [max(row.query, 0) for row in own],
                "y": [row.score for row in own],
                "customdata": [row.query for row in own],
                "text": [escape(row.operator) for row in own],  # Plotly reads tags
                "hovertemplate": "query %{customdata}, %{text}: %{y:.6g}<extra></extra>",
                "mode": "markers",
                "marker": marker | {"color": colour},
            }


def _level(name: str, score: float, end: int, colour: str, dash: str) -> Figure:
    return {
        "name": escape(name),
        "x": [0, end],
        "y": [score, score],
        "mode": "lines",
        "line": {"color": colour, "dash": dash, "width": 1.5},
    }


def _layout(x: str, y: str, **yaxis: Any) -> Figure:
    axis = {"gridcolor": "#eceff3", "zeroline": False, "automargin": True}
    return {
        "xaxis": axis | {"title": {"text": x, "standoff": 6}},
        "yaxis": axis | {"title": {"text": y, "standoff": 8}} | yaxis,
        "legend": {
            "orientation": "h",
            "y": 1.01,
            "yanchor": "bottom",
            "traceorder": "normal",
        },
        "showlegend": True,
        "margin": {"l": 8, "r": 8, "t": 8, "b": 8},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
    }


def _thinned(rows: list[Record]) -> list[Record]:
    """Evenly, keeping the first and the last."""
    return rows[: -1 : len(rows) // MAX_POINTS + 1] + rows[-1:]
