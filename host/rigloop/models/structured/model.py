"""A structured model: its outputs and objectives, its sub-models, and its fit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np

from rigloop.logs import LogKeywords, Sources, spell_out
from rigloop.logs.formulas import reads_future
from rigloop.models.structured import fitting
from rigloop.models.structured.blocks import Blocks, Operands, joined
from rigloop.models.structured.fitting import Objective
from rigloop.models.training import Effort
from rigloop.system import Channel, System
from rigloop_codegen import ops
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.graph import Graph, in_order
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array, Op


class Model(Blocks):
    """Declare inputs and parameters, write the outputs with them, and `fit`. Models share nothing."""

    def __init__(self, dt_s: float | None = None, *, seed: int = 0) -> None:
        super().__init__(dt_s, seed=seed)
        self._outputs: dict[str, Node] = {}
        self._objectives: dict[str, Objective] = {}
        self._penalties: list[tuple[Node, Objective]] = []
        self._parts: dict[str, System] = {}
        self._values: dict[str, Array] = {}

    def output(
        self, name: str, value: Node, *, weight: float = 1.0, huber: float | None = None, unit: str = ""
    ) -> Node:
        """An output that should follow the log's channel, or formula, of the same name.

        Its squared error counts `weight` over the channel's variance; with 0 the log need not hold it.
        Errors beyond `huber`, in the channel's unit, count linearly, which tames outliers.
        """
        if name in self._outputs or value.size != 1:
            raise UserError(f"The output {name!r} must be new, and a single value; it has {value.size}.")
        self._outputs[name], self._objectives[name], self._units[name] = value, Objective(weight, huber), unit
        return value

    def minimise(self, value: Node, *, weight: float = 1.0, huber: float | None = None) -> None:
        """A further objective: `weight` times the mean square of any signal, such as a tracking error."""
        self._penalties += [(element, Objective(weight, huber)) for element in value]

    def use(self, system: "System | Model", inputs: Operands, name: str, *, frozen: bool = True) -> Node:
        """Another model's outputs, for these inputs. Unless it is `frozen`, it is trained with this one."""
        if isinstance(system, Model):
            self._bounds |= {f"{name}.{key}": bounds for key, bounds in system._bounds.items()}
            system = system.system()
        inputs = joined(inputs)
        if name in self._parts or inputs.size != len(system.inputs):
            raise UserError(f"{name!r} must be a new name, and takes the inputs {system.input_names}.")
        if system.dt_s and self.dt_s and not np.isclose(system.dt_s, self.dt_s, rtol=1e-2):
            raise UserError(f"{name!r} has a step of {system.dt_s} s, and this model one of {self.dt_s} s.")
        graph = system.graph.frozen(tunables=True) if frozen else system.graph
        outputs, updates = graph.inline(inputs, f"{name}.")
        self._updates.update(updates)
        self._parts[name] = system
        return ops.concat(outputs.values())

    def part(self, name: str) -> System:
        """A sub-model with what it has learnt here: a controller, say, ready to be flashed."""
        if name not in self._parts:
            raise UserError(f"There is no sub-model {name!r}. {suggest(name, self._parts)}")
        part = self._parts[name]
        learnt = {n.name: self._values.get(f"{name}.{n.name}") for n in part.graph.parameters}
        values = {key: value for key, value in learnt.items() if value is not None}
        if not values:
            return part
        part = part.retrained(part.graph.with_values(values))
        return replace(part, info={**part.info, "summary": fitting.parameter_lines(values, {})})

    def system(self) -> System:
        """The model with its present values."""
        graph = self._graph(self._outputs)
        inputs, outputs = (
            tuple(Channel(name, self._units[name]) for name in names)
            for names in (self._inputs, self._outputs)
        )
        unmeasured = tuple(name for name, objective in self._objectives.items() if not objective.weight)
        summary = fitting.parameter_lines({node.name: node.data for node in graph.parameters}, {})
        reason = ""
        if future := [name for name in self._inputs if reads_future(name) and name not in self._previews]:
            reason = (
                f"The model reads future samples, such as {future[0]}. If the caller knows them ahead, make "
                "them preview inputs with future(..., preview=True)."
            )
        return System(
            graph,
            inputs,
            outputs,
            self.dt_s,
            "structured",
            {state.name: [name] for name, state in self._fed_back.items()},
            tuple(self._estimated),
            unmeasured=unmeasured,
            not_exportable=reason,
            info={"summary": summary, "unmeasured": list(unmeasured)},
        )

    @spell_out
    def fit(
        self,
        logs: Sources,
        *,
        validation: Sources | float | None = None,
        test: Sources | float | None = None,
        horizon: int | Sequence[int | None] | None = None,
        warmup: int | None = None,
        solver: str | None = None,
        iterations: int | None = None,
        early_stopping: bool = False,
        **log_options: Unpack[LogKeywords],
    ) -> System:
        """Learns the parameters, which the model keeps for a later fit. `info` has errors and scores.

        `validation` and `test` are logs, or shares to take from the end. `horizon` is the length of the
        free runs in rows: 1 fits one step ahead, None whole recordings, and a list one after another.
        `warmup` rows set the state when a recording is scored.
        """
        penalties = {f"objective {i}": node for i, (node, _) in enumerate(self._penalties, 1)}
        objectives = [*self._objectives.values(), *(objective for _, objective in self._penalties)]
        system, graph = self.system(), self._graph(self._outputs | penalties)
        if not graph.parameters or not any(objective.weight for objective in objectives):
            raise UserError("A fit needs a parameter, and an output or objective with a weight.")
        splits = fitting.read_splits(system, logs, validation, test, log_options)
        stages = list(horizon) if isinstance(horizon, Sequence) else [horizon]
        fit = fitting.Fit(system, objectives, self._bounds, splits, warmup)
        stages = [1, None] if horizon is None and self._fed_back else stages
        solution = fit.run(
            graph, stages, solver, Effort(iterations), self.seed, early_stopping=early_stopping
        )
        self._values = {node.name: node.data for node in solution.graph.parameters}
        return fit.assessed(self.system(), solution, one_step=stages[-1] == 1)

    def _graph(self, outputs: Mapping[str, Node]) -> Graph:
        if not outputs:
            raise UserError("The model has no outputs. Add one with output().")
        for name in self._fed_back.keys() - self._outputs.keys():
            raise UserError(f"previous({name!r}) names no output. {suggest(name, self._outputs)}")
        updates = {state: value for state, value in self._updates.items() if value is not None}
        for state in self._updates.keys() - updates.keys():
            raise UserError(
                f"The state {state.name!r} has no next value. Give it one with update() or ode()."
            )
        updates |= {state: self._outputs[name] for name, state in self._fed_back.items()}
        for node in in_order([*outputs.values(), *updates.values()]):
            if (
                node.op in (Op.INPUT, Op.STATE)
                and node not in updates
                and self._named.get(node.name) is not node
            ):
                raise UserError(f"{node.name!r} belongs to another model. Join models with use().")
        graph = Graph(list(self._inputs.values()), outputs, updates)
        return graph.with_values(
            {name: value for name, value in self._values.items() if name in graph.by_name}
        )
