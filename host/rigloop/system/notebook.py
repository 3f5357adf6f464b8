"""A system as Jupyter shows it."""

from collections.abc import Mapping
from html import escape
from typing import Any

from tabulate import tabulate


def as_html(title: str, info: Mapping[str, Any]) -> str:
    """Its equations or layers, its scores and its warnings."""
    summary, scores = str(info.get("summary", "")), info.get("scores")
    parts = [f"<p><b>{escape(title)}</b></p>", f'<pre style="white-space: pre-wrap">{escape(summary)}</pre>']
    if isinstance(scores, Mapping) and (outputs := scores.get("outputs")):
        header = [f"{scores['mode']}, {scores['rows']}", *next(iter(outputs.values()))]
        rows = [[name, *each.values()] for name, each in outputs.items()]
        parts.append(tabulate(rows, header, "html", ".4g", disable_numparse=[0]))
    parts += [f"<p>Warning: {escape(text)}</p>" for text in info.get("warnings", ()) if text not in summary]
    return "\n".join(parts)
