"""What a model or controller is."""

from rigloop.control.insight import Insight
from rigloop.files import PathLike
from rigloop.system import System
from rigloop.system.system import MOST_LISTED_VALUES
from rigloop.tasks.codegen import load_any
from rigloop_codegen.operations import Op


def show(model: System | PathLike) -> dict[str, object]:
    """Its channels, parameters and linear form, and the equations, scores and provenance stored with it."""
    system = load_any(model)
    parameters = {
        node.name: {
            "size": node.size,
            "tunable": node.op is Op.TUNABLE,
            "values": node.data.tolist() if node.size <= MOST_LISTED_VALUES else None,
        }
        for node in system.graph.parameters
    }
    insight = Insight.of(system)
    return {
        **({"linear": insight.as_dict()} if insight else {}),
        **{name: value for name, value in system.info.items() if name != "losses"},
        "kind": system.kind,
        "dt": system.dt_s,
        "inputs": system.input_names,
        "outputs": system.output_names,
        "units": {
            channel.name: channel.unit for channel in (*system.inputs, *system.outputs) if channel.unit
        },
        "parameter_count": sum(node.size for node in system.graph.parameters),
        "parameters": parameters,
    }
