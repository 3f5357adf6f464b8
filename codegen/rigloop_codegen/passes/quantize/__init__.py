"""Rewrites a graph's networks in 16-bit fixed point. The result still takes and gives floats."""

from rigloop_codegen.passes.quantize.search import Quantized, quantize

__all__ = ["Quantized", "quantize"]
