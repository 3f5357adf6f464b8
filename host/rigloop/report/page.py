"""One self-contained HTML page of text, tables and figures."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from functools import cache
from io import BytesIO
from itertools import product
from typing import Any

from jinja2 import Environment, PackageLoader, Template
from matplotlib.figure import Figure

from rigloop.files import REPORT, PathLike, writing


def new_figure(rows: int = 1, columns: int = 1, *, share_x: bool = False) -> tuple[Figure, Any]:
    """A figure as wide as the page, and its axes[rows, columns]. It uses no window and no global state."""
    figure = Figure(figsize=(9, 0.8 + 2.0 * rows), layout="constrained")
    axes = figure.subplots(rows, columns, sharex=share_x, squeeze=False)
    for axis in axes.flat:
        axis.grid(alpha=0.3)
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def label(text: object) -> str:
    """A user's name as a plot label: matplotlib reads `$` as maths, and hides `_name` from legends."""
    return "\u200b" * str(text).startswith("_") + str(text).replace("$", r"\$")


def name_plot(axis: Any, text: object) -> None:
    """Above the plot, where a long name has room."""
    axis.set_title(label(text), loc="left", fontsize="medium")


def legend_above(figure: Figure, axis: Any) -> None:
    figure.legend(*axis.get_legend_handles_labels(), loc="outside upper right", ncols=5, frameon=False)


def mark_restarts(axes: Any, places: Iterable[float]) -> None:
    for axis, place in product(axes.flat, places):
        axis.axvline(place, color="0.3", linestyle=":", linewidth=0.8)


class Page:
    """Everything that is added is escaped, so a user's names stay text."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._blocks: list[tuple[str, Any]] = []

    def heading(self, text: str) -> None:
        self._blocks.append(("heading", text))

    def text(self, text: str) -> None:
        self._blocks.append(("text", text))

    def warnings(self, texts: Iterable[str]) -> None:
        self._blocks += [("warning", text) for text in texts]

    def code(self, text: str) -> None:
        self._blocks.append(("code", text))

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        cells = [[f"{cell:.4g}" if isinstance(cell, float) else cell for cell in row] for row in rows]
        self._blocks.append(("table", (header, cells)))

    def image(self, data: bytes, media_type: str, caption: str = "") -> None:
        self._blocks.append(("image", (f"data:{media_type};base64,{b64encode(data).decode()}", caption)))

    def figure(self, figure: Figure, caption: str = "") -> None:
        figure.savefig(png := BytesIO(), format="png", dpi=110)
        self.image(png.getvalue(), "image/png", caption)

    def save(self, path: PathLike) -> None:
        with writing(path, REPORT) as temporary:
            temporary.write_text(_template().render(title=self.title, blocks=self._blocks), encoding="utf-8")


@cache
def _template() -> Template:
    return Environment(loader=PackageLoader("rigloop.report"), autoescape=True).get_template("page.html")
