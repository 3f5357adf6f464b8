"""A graph as a torch module, for users' own training loops and GPUs."""

from collections.abc import Callable

import torch
from torch import Tensor

from rigloop_codegen.graph import Graph, spans
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Op
from rigloop_codegen.passes.delays import expand_delays
from rigloop_codegen.passes.integers import expand_fixed_point
from rigloop_codegen.passes.solvers import refuse_solvers

SAME_NAME = "NEG ABS SIGN FLOOR SQRT EXP LOG SIN COS TANH SIGMOID ADD SUB MUL DIV ATAN2 LESS LESS_EQUAL"
ELEMENTWISE: dict[Op, Callable[..., Tensor]] = {
    **{Op[name]: getattr(torch, name.lower()) for name in SAME_NAME.split()},
    Op.MIN: torch.minimum,
    Op.MAX: torch.maximum,
    Op.EQUAL: torch.eq,
    Op.SELECT: lambda condition, a, b: torch.where(condition != 0, a, b),
}


class GraphModule(torch.nn.Module):
    """The graph's parameters are the module's. `trained_graph()` reads them back."""

    def __init__(self, graph: Graph, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        refuse_solvers(graph, "PyTorch")
        self.original, self.graph = graph, expand_fixed_point(expand_delays(graph))
        self.weights = torch.nn.ParameterList(
            torch.tensor(n.data, dtype=dtype) for n in self.graph.parameters
        )
        self._data = {node: f"data_{i}" for i, node in enumerate(self.graph.nodes) if node.data.size}
        for node, name in self._data.items():
            self.register_buffer(
                name, torch.tensor(node.data, dtype=None if node.args else dtype), persistent=False
            )

    def trained_graph(self) -> Graph:
        values = zip(self.graph.parameters, self.weights, strict=True)
        return self.original.with_values(
            {node.name: weight.detach().cpu().numpy() for node, weight in values}
        )

    def forward(self, inputs: Tensor) -> Tensor:
        """A run from the default state on inputs[batch, steps, n], or one step on inputs[batch, n]."""
        if inputs.dim() == 2:
            return self.step(inputs)[0]
        outputs, state = [], None
        for row in inputs.unbind(1):
            output, state = self.step(row, state)
            outputs.append(output)
        return torch.stack(outputs, 1)

    def step(self, inputs: Tensor, state: list[Tensor] | None = None) -> tuple[Tensor, list[Tensor]]:
        """outputs[batch, m] and the next state."""
        graph = self.graph
        values = {graph.by_name[name]: inputs[:, span] for name, span in spans(graph.inputs).items()}
        values |= {node: weight[None] for node, weight in zip(graph.parameters, self.weights, strict=True)}
        values |= dict(zip(graph.states, state or [], strict=False))
        for node in graph.nodes:
            if node not in values:
                values[node] = self._compute(node, [values[arg] for arg in node.args]).to(inputs.dtype)
        outputs = [values[node].expand(len(inputs), -1) for node in graph.outputs.values()]
        return torch.cat(outputs, 1), [values[update] for update in graph.updates.values()]

    def _compute(self, node: Node, args: list[Tensor]) -> Tensor:
        """Values are [batch, size], or [1, size] where the whole batch shares them."""
        if node.op in ELEMENTWISE:
            return ELEMENTWISE[node.op](*args)
        if not args:
            return self.get_buffer(self._data[node])[None]
        x, batch = args[0], max(len(arg) for arg in args)
        match node.op:
            case Op.GATHER:
                return x[:, self.get_buffer(self._data[node])]
            case Op.SCATTER:
                return x.new_zeros(batch, node.size).index_add(1, self.get_buffer(self._data[node]), x)
            case Op.CONCAT:
                return torch.cat([arg.expand(batch, -1) for arg in args], 1)
            case Op.SUM:
                return x.sum(1, keepdim=True)
            case Op.MATMUL:
                rows, inner, columns = node.dims
                if len(x) == 1 and columns == 1:
                    return args[1] @ x.reshape(rows, inner).T
                return (x.reshape(-1, rows, inner) @ args[1].reshape(-1, inner, columns)).flatten(1)
            case Op.CLIP_GRADIENT:
                return _with_clipped_gradient(x, float(node.data[0]))
        width, size = sorted([node.size, x.shape[1]])
        row = args[1].nan_to_num().clamp(0, size // width - 1).long()
        at, x = (row * width + torch.arange(width, device=x.device)).expand(batch, -1), x.expand(batch, -1)
        return x.gather(1, at) if node.op is Op.LOOKUP else x.new_zeros(batch, size).scatter(1, at, x)


def _with_clipped_gradient(x: Tensor, max_norm: float) -> Tensor:
    if not (max_norm and x.requires_grad):
        return x.detach()
    copy = x.clone()
    copy.register_hook(lambda d: d * max_norm / d.norm(dim=1, keepdim=True).clamp(min=max_norm))  # type: ignore[no-untyped-call]
    return copy
