"""Models and tables as plain text."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

MOST_RANKED = 12
MOST_PARAMETERS = 24
MOST_ROOTS = 8
DESCRIBED = {"kind", "dt", "inputs", "outputs", "units", "summary", "parameter_count", "parameters", "scores"}
DESCRIBED |= {"ranking", "warnings", "intervals", "values", "standard_errors", "linear"}


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    from tabulate import tabulate

    return tabulate([[_cell(value) for value in row] for row in rows], header, disable_numparse=True)


def _cell(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {_cell(each)}" for name, each in value.items())
    if isinstance(value, list):
        return ", ".join(map(_cell, value[:12])) + ", .." * (len(value) > 12)
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def score_table(scores: Mapping[str, Mapping[str, float]]) -> str:
    names = list(next(iter(scores.values())))
    return table(["output", *names], ([output, *each.values()] for output, each in scores.items()))


def model_text(shown: Mapping[str, Any], *, details: bool) -> str:
    """The result of `show`. `details` adds the parameters and the provenance."""
    step = f", step {shown['dt']:.6g} s" if shown["dt"] else ""
    parts = [
        f"{shown['kind']}: {', '.join(shown['inputs'])} -> {', '.join(shown['outputs'])} "
        f"({shown['parameter_count']:,} parameters{step})",
        shown.get("summary", ""),
    ]
    if linear := shown.get("linear"):
        parts.append(_linear_text(linear, details=details))
    if ranking := shown.get("ranking"):
        rows = [
            [
                "*" * row["chosen"],
                row["model"],
                row["error"],
                row["parameters"],
                "" if row["bounded"] else "unstable",
            ]
            for i, row in enumerate(ranking)
            if i < MOST_RANKED or row["chosen"]
        ]
        parts.append(table(["", "candidate", "held-out free-run MSE / variance", "parameters", ""], rows))
    scores = shown.get("scores")
    if isinstance(scores, Mapping) and {"mode", "rows", "outputs"} <= scores.keys():
        parts.append(f"Scores ({scores['mode']}, {scores['rows']}):\n{score_table(scores['outputs'])}")
    elif scores:
        parts.append(f"scores: {_cell(scores)}")
    if details and (parameters := list(shown["parameters"].items())):
        listed = (
            [name, p["size"], p["values"], "tunable" * p["tunable"]]
            for name, p in parameters[:MOST_PARAMETERS]
        )
        parts.append(
            table(["parameter", "size", "values", ""], listed) + "\n.." * (len(parameters) > MOST_PARAMETERS)
        )
    # Whatever is long or nested is left to --json.
    lines = {name: _cell(value) for name, value in shown.items() if name not in DESCRIBED}
    brief = {name for name, text in lines.items() if details and 0 < len(text) <= 100}
    always = {"board", "provenance"} if details else {"board"}
    parts.append("\n".join(f"{name}: {text}" for name, text in lines.items() if name in brief | always))
    parts.append("\n".join(f"Warning: {text}" for text in shown.get("warnings", ())))
    return "\n\n".join(filter(None, parts))


def _linear_text(linear: Mapping[str, Any], *, details: bool) -> str:
    from rigloop.control.insight import rates_text

    lines = [f"Linear about {_cell(linear['inputs'] | linear['outputs'])}:"]
    for name in ("poles", "zeros"):
        more = ", .." * (len(linear[name]) > MOST_ROOTS)
        lines.append(f"  {name} [1/s]: {rates_text(linear[name][:MOST_ROOTS]) or 'none'}{more}")
    gains = "; ".join(map(_cell, linear["gain"] or ())) or "unbounded, since it integrates"
    lines += [f"  gain at rest: {gains}", f"  dead time: {linear['delay_s']:.4g} s"]
    if details and "a" in linear:
        lines.append("  x[k+1] = A x + B u and y = C x + D u, behind that dead time:")
        for name in "abcd":
            rows = (" ".join(f"{value:13.7g}" for value in row) for row in linear[name])
            lines.append(f"  {name.upper()} " + "\n    ".join(rows))
    return "\n".join(lines)
