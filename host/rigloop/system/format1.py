"""The migration of a model file from format 1, which kept its behaviour in string keys and in names."""

import math
import re
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from rigloop.system.equations import with_rates
from rigloop_codegen.channels import Channel
from rigloop_codegen.graph import Graph

NOT_NEGATIVE = ("mass_kg", "length_m", "radius_m", "_ohm")  # endings of parameters' names
EXACT = ("gravity_m_s2",)
FORMULA = re.compile(r"\*|\b(?:next|previous|diff|rate|unwrap|abs|sign|sqrt|sin|cos|radians)\s*\(")

Json = dict[str, Any]


def from_format_1(old: Json, read_graph: Callable[[Json], Graph]) -> Json:
    """The manifest of format 2. It points at the old file's arrays, and keeps all its `info` and `arrays`."""
    info = old["info"]
    arrays = {name: f"arrays/{name}" for name in old["arrays"]}
    graphs = {name: _graph(f"companions/{name}", layout) for name, layout in old["companions"].items()}
    equations = None
    if "plant" in graphs:
        equations = _equations(info["plant"], graphs["plant"], read_graph, arrays.get("plant_covariance"))
    new = {key: old[key] for key in ("kind", "dt_s", "feedback", "estimated", "info")} | {
        "graph": _graph("graph", old["graph"]),
        "inputs": _channels(old["inputs"]),
        "outputs": _channels(old["outputs"]),
        "arrays": arrays,
        "misfit": graphs.get("misfit"),
        "output_filter": graphs.get("measured"),
        "inverse": graphs.get("inverse"),
        "calibration": arrays.get("calibration"),
        "unmeasured": info.get("unmeasured", ()),
        "not_exportable": info.get("not_exportable", ""),
        "setpoints": info.get("setpoints", ()),
        "fixed_point": info.get("fixed_point"),
        "unexcited": {name: info["ranges"][name] for name in info.get("needs_excitation", ())},
    }
    if "warmup_rows" in info:
        new["validation"] = {"warmup_rows": info["warmup_rows"], "half_widths": info.get("intervals", {})}
    if "design" not in info:
        return new | {"equations": equations}
    facts = info["design"]
    recurrence = {
        "graph": graphs.get("model"),
        "inputs": new["outputs"],
        "outputs": [{"name": name} for name in facts["model_outputs"]],
        "dt_s": old["dt_s"],
    }
    design = {
        "equations": equations,
        "recurrence": None if equations else recurrence,
        "names": {},
        "start": arrays["start"],
        "delay_s": facts["delay"] * old["dt_s"],
        "uncertainty": facts["uncertainty"],
        "seconds": facts["seconds"],
        "manoeuvre_s": facts.get("manoeuvre_s", 0.0),
    }
    return new | {"design": design}


def _graph(folder: str, layout: Json) -> Json:
    return layout | {pool: f"{folder}/{pool}" for pool in ("reals", "indices")}


def _channels(pairs: list[list[str]]) -> list[Json]:
    return [
        {"name": name, "unit": unit, "formula": name if FORMULA.search(name) else ""} for name, unit in pairs
    ]


def _equations(old: Json, layout: Json, read_graph: Callable[[Json], Graph], covariance: str | None) -> Json:
    graph = read_graph(layout)
    parameters = [node.name for node in graph.parameters]
    states = with_rates(
        graph, [Channel(name, unit, math.tau * (unit == "rad")) for name, unit in old["states"]]
    )
    typed = {state.name: asdict(state) for state in states}
    return old | {
        "graph": layout,
        "states": list(typed.values()),
        "inputs": _channels(old["inputs"]),
        "outputs": [typed.get(each["name"], each) for each in _channels(old["outputs"])],
        "covariance": covariance,
        "bounds": {name: (0, math.inf) for name in parameters if name.endswith(NOT_NEGATIVE)},
        "exact": [name for name in parameters if name in EXACT],
    }
