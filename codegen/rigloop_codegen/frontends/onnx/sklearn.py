"""The operators of the domain ai.onnx.ml that skl2onnx writes for transformers and regressors."""

import operator

import numpy as np

from rigloop_codegen import ops
from rigloop_codegen.frontends.onnx.call import Call, Converter, UnsupportedError, constant_tensor
from rigloop_codegen.frontends.onnx.tensor import Tensor, each, matmul, reduce
from rigloop_codegen.node import Node


def _scaler(call: Call) -> Tensor:
    offset, scale = (constant_tensor(call.attribute(name)) for name in ("offset", "scale"))
    return each(operator.mul, each(operator.sub, call[0], offset), scale)


def _features(call: Call) -> Tensor:
    picked = call[0][..., call.static(1).ravel()]
    return picked if len(picked.shape) > 1 else picked[None]


def _imputer(call: Call) -> Tensor:
    missing = call.attribute("replaced_value_float", 0.0)

    def imputed(x: Node, value: Node) -> Node:
        is_missing = 1 - ops.equal(x, x) if np.isnan(missing) else ops.equal(x, missing)
        return ops.select(is_missing, value, x)

    return each(imputed, call[0], constant_tensor(call.attribute("imputed_value_floats")))


def _normaliser(call: Call) -> Tensor:
    x, norm = call[0], call.attribute("norm", "MAX")
    if norm == "L2":
        size = each(ops.sqrt, reduce(each(operator.mul, x, x), [-1]))
    else:
        size = reduce(x, [-1], "max") if norm == "MAX" else reduce(each(abs, x), [-1])
    return each(lambda value, by: value / ops.select(by, by, 1), x, size)


def _linear_regressor(call: Call) -> Tensor:
    call.require(post_transform="NONE")
    weights = constant_tensor(call.attribute("coefficients")).reshape(call.attribute("targets", 1), -1)
    products = matmul(call[0].reshape(-1, weights.shape[1]), weights.transpose())
    return each(operator.add, products, constant_tensor(call.attribute("intercepts", 0.0)))


def _support_vectors(call: Call) -> Tensor:
    call.require(post_transform="NONE", one_class=0)
    x = call[0].reshape(-1, call[0].shape[-1])
    if count := call.attribute("n_supports", 0):
        vectors = constant_tensor(call.attribute("support_vectors")).reshape(count, -1)
        gamma, offset, degree = call.attribute("kernel_params", [0, 0, 0])
        kernel = call.attribute("kernel_type", "LINEAR")
        if kernel == "RBF":
            squares = reduce(each(lambda a, b: (a - b) ** 2, x[:, None], vectors), [2])[..., 0]
            x = each(lambda square: ops.exp(-gamma * square), squares)
        else:
            x = matmul(x, vectors.transpose())
            if kernel != "LINEAR":
                x = each(lambda dot: gamma * dot + offset, x)
                x = each(ops.tanh if kernel == "SIGMOID" else lambda value: value**degree, x)
    sums = matmul(x, constant_tensor(call.attribute("coefficients")))
    return each(operator.add, sums, constant_tensor(call.attribute("rho")))[:, None]


def _trees(call: Call) -> Tensor:
    """Every branch is computed, so that a step always takes the same time."""
    call.require(post_transform="NONE", aggregate_function="SUM", nodes_values_as_tensor=None)
    if set(call.attribute("nodes_modes")) - {b"BRANCH_LEQ", b"LEAF"}:
        raise UnsupportedError("only branches of the mode BRANCH_LEQ are supported")
    targets = call.attribute("n_targets", 1)

    def rows(prefix: str, names: str) -> list[tuple[int, ...]]:
        return list(zip(*(call.attribute(f"{prefix}_{name}") for name in names.split()), strict=True))

    leaves = {(tree, node): np.zeros(targets) for tree, node in rows("nodes", "treeids nodeids")}
    for tree, node, target, weight in rows("target", "treeids nodeids ids weights"):
        leaves[tree, node][target] += weight
    listed = rows("nodes", "treeids nodeids featureids values truenodeids falsenodeids")
    modes = call.attribute("nodes_modes")
    branches = {row[:2]: row[2:] for row, mode in zip(listed, modes, strict=True) if mode != b"LEAF"}

    def value(x: Node, tree: int, node: int) -> Node:
        if (tree, node) not in branches:
            return ops.constant(leaves[tree, node])
        feature, threshold, below, above = branches[tree, node]
        return ops.select(x[feature] <= threshold, value(x, tree, below), value(x, tree, above))

    base = ops.constant(call.attribute("base_values", np.zeros(targets)))
    roots = dict(reversed(leaves))  # each tree's first node
    batch = call[0].reshape(-1, call[0].shape[-1])
    results = []
    for x in (batch[k].flat for k in range(batch.shape[0])):
        total = sum((value(x, *root) for root in roots.items()), base)
        results.append(total + 0 * ops.total(x))  # a comparison alone would hide a NaN
    return Tensor.of(ops.concat(results), (-1, targets))


CONVERTERS: dict[str, Converter] = {
    "ArrayFeatureExtractor": _features,
    "Imputer": _imputer,
    "LinearRegressor": _linear_regressor,
    "Normalizer": _normaliser,
    "SVMRegressor": _support_vectors,
    "Scaler": _scaler,
    "TreeEnsembleRegressor": _trees,
}
