"""Networks from other tools, as systems."""

import contextlib
import io
import logging
import tempfile
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from rigloop.extras import import_extra
from rigloop.files import PathLike
from rigloop.system import System
from rigloop_codegen.errors import UserError
from rigloop_codegen.frontends import onnx

if TYPE_CHECKING:
    from onnx import ModelProto
    from torch import Tensor
    from torch.nn import Module


def from_onnx(model: "ModelProto | PathLike", *, stream: bool = False) -> System:
    """An ONNX file or `ModelProto`. With `stream`, a recurrent net takes one time step for each call."""
    return System.from_graph(onnx.from_onnx(model, stream=stream), kind="onnx")


def from_torch(
    module: "Module", example: "Tensor | tuple[Tensor, ...] | None" = None, *, stream: bool = False
) -> System:
    """A trained `torch.nn.Module`, as it computes in evaluation mode.

    `example` is a tensor or a tuple of tensors to call it on. It may be left out where the first layer is
    linear, or is recurrent and `stream` is set.
    """
    torch = import_extra("torch", "torch")
    import_extra("onnxscript", "torch")  # which torch's exporter needs
    example = _example_for(module, stream) if example is None else example
    logging.getLogger("torch.onnx._internal.exporter._registration").setLevel(logging.ERROR)  # on torchvision
    modes = {layer: layer.training for layer in module.modules()}
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        try:
            with warnings.catch_warnings(action="ignore"):
                arguments = example if isinstance(example, tuple) else (example,)
                torch.onnx.export(module.eval(), arguments, Path(folder) / "net.onnx", verbose=False)
        finally:
            for layer, training in modes.items():
                layer.training = training
        return from_onnx(Path(folder) / "net.onnx", stream=stream)


def _example_for(module: "Module", stream: bool) -> "Tensor":
    import torch

    first = next((layer for layer in module.modules() if list(layer.parameters(recurse=False))), None)
    if isinstance(first, torch.nn.Linear) and not stream:
        return first.weight.new_zeros(1, first.in_features)
    if isinstance(first, torch.nn.RNNBase) and stream:
        return next(first.parameters()).new_zeros(
            *((1, 3) if first.batch_first else (3, 1)), first.input_size
        )
    raise UserError("The shape of this module's input is not clear. Pass one: from_torch(module, example).")
