import json
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from rigloop.control.learning.moment_matching import MomentMatching
from rigloop.control.learning.policies import Policy
from rigloop.control.learning.problem import Problem, Settings
from rigloop.models.gp import GaussianProcess, Kernel, fit_gp
from rigloop.models.gp.graphs import Draws, mean_node
from rigloop.models.gp.kernel import evidence
from rigloop.models.gp.moments import Gaussian, ProcessMoments
from rigloop.models.gp.regression import Scaling
from rigloop.rig import load_rig
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.errors import UserError
from rigloop_codegen.evaluate import evaluate
from rigloop_codegen.graph import Graph
from rigloop_kernels.gaussian import pair_sums

KINDS = [(0, True), (1, True), (3, True), (2, False)]


def wavy(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3)) * [1, 100, 0.01] + [0, 500, 0]
    return x, 7 * np.sin(1.5 * x[:, 0]) + 0.02 * x[:, 1] + 0.1 * rng.normal(size=rows)


def test_predictions_match_scikit_learn_and_the_fit_is_as_likely():
    (x, y), (fresh, _) = wavy(83), wavy(20, 1)
    process = fit_gp(x, y)
    kernel = process.kernel
    same = kernel.signal[0] * kernels.RBF(process.length_scales)
    reference = GaussianProcessRegressor(same, alpha=kernel.noise[0], optimizer=None, normalize_y=True).fit(
        x, y
    )
    mean, deviation = reference.predict(fresh, return_std=True)
    assert_allclose(process.mean(fresh), mean, atol=1e-7)
    assert_allclose(process.variance(fresh), deviation**2, rtol=1e-5)
    assert_allclose([process.predict_one(row) for row in fresh], np.c_[mean, deviation**2], rtol=1e-5)
    assert process.noise_deviation == pytest.approx(0.1, rel=0.25)


@pytest.mark.parametrize(("degree", "smooth"), KINDS)
def test_the_likelihoods_gradient(degree, smooth):
    rng, kernel = np.random.default_rng(0), Kernel.default(3, degree, smooth)
    x, y, at = rng.normal(size=(30, 3)), rng.normal(size=30), rng.normal(size=kernel.logarithms.size)
    expected = approx_fprime(at, lambda values: evidence(kernel.with_logarithms(values), x, y)[0], 1e-6)
    assert_allclose(evidence(kernel.with_logarithms(at), x, y)[1], expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("degree", "smooth"), KINDS)
def test_graphs_and_draws_agree_with_the_posterior(degree, smooth):
    (x, y), fresh, rng = wavy(25), wavy(6, 1)[0], np.random.default_rng(0)
    process, point = fit_gp(x, y, degree=degree, smooth=smooth, iterations=3), ops.input("x", 3)
    assert_allclose(
        evaluate(Graph([point], {"y": mean_node(process, point)}), fresh)[:, 0], process.mean(fresh)
    )
    values = []
    for _ in range(30):
        draws = Draws([process], rng)
        graph = Graph([point], {"y": draws.node(process.inputs(point))})
        tape = Tape(graph, per_lane=[node.name for node in graph.parameters])
        values.append(tape.run(fresh[None], per_lane=draws.sample(rng, 200))["y"][..., 0])
    deviation = np.sqrt(process.variance(fresh))
    assert_allclose(np.vstack(values).std(axis=0), deviation, rtol=0.15)
    assert (np.abs(np.vstack(values).mean(axis=0) - process.mean(fresh)) < 0.06 * deviation).all()


def test_the_sparse_form_is_close_to_the_exact_one():
    (x, y), (fresh, _) = wavy(1200), wavy(50, 1)
    sparse = fit_gp(x, y, max_points=60, iterations=15)
    exact = fit_gp(x, y, max_points=1200, start=sparse.kernel, iterations=0)
    assert len(sparse.points) <= 60
    assert_allclose(sparse.mean(fresh), exact.mean(fresh), atol=0.02)
    assert_allclose(sparse.variance(fresh), exact.variance(fresh), rtol=0.2, atol=1e-4)
    assert sparse.predict_one(fresh[0])[1] == pytest.approx(sparse.variance(fresh[0])[0], rel=1e-3)


@pytest.mark.parametrize("max_points", [10, 1000])
@pytest.mark.parametrize("apart", [0, 1e-9])
def test_duplicate_points_give_a_finite_mean_and_no_negative_variance(apart, max_points):
    x = np.float32(np.repeat([[0.0], [1.0]], 50, axis=0) + apart * np.arange(100)[:, None])
    process = fit_gp(x, np.repeat([3.0, 5.0], 50), max_points=max_points)
    assert_allclose(process.mean(x[[0, -1]]), [3, 5], atol=1e-3)
    assert 0 <= process.variance(x).min() <= process.variance(x).max() < 1e-3
    assert process.predict_one(x[0])[1] >= 0
    assert fit_gp(np.ones((50, 2)), np.full(50, 4.0)).predict_one([1, 1])[0] == pytest.approx(4)


def test_a_fitted_process_cannot_be_changed_and_survives_pickling():
    x, y = wavy(20)
    process = fit_gp(x, y)
    before = process.mean(x)
    with pytest.raises(ValueError, match="read-only"):
        process.kernel.inverse_squares[0] = 1
    assert_array_equal(pickle.loads(pickle.dumps(process)).mean(x), before)
    with pytest.raises(UserError, match="finite"):
        fit_gp(x, y * np.nan)


def reference_processes(case):
    x, same = np.array(case["inputs"]), Scaling(np.array(0.0), np.array(1.0))
    found = []
    columns = (np.transpose(case["targets"]), case["lengthscales"], case["signal_sd"], case["noise_sd"])
    for y, lengths, signal, noise in zip(*columns, strict=True):
        kernel = Kernel(np.array([noise**2]), np.array([signal**2]), np.array(lengths) ** -2.0)
        root = np.linalg.inv(np.linalg.cholesky(kernel.against(x).matrix(x) + noise**2 * np.eye(len(x))))
        inputs = Scaling(np.zeros(x.shape[1]), np.ones(x.shape[1]))
        found.append(GaussianProcess(kernel, x, root.T @ (root @ y), root, inputs, same))
    return found


def test_moment_matching_gives_the_reference_moments(shared):
    case = json.loads((shared / "reference" / "gp_moment_matching.json").read_text())
    x = Gaussian(ops.constant(case["input_mean"]), ops.constant(case["input_cov"]))
    matched = ProcessMoments(reference_processes(case), x)
    arguments = matched.arguments.data.reshape(3, -1)
    sums = pair_sums(arguments, *matched.data, np.empty_like(arguments))
    actual = evaluate(Graph([matched.sums], matched.moments._asdict()), sums[None])[0]
    assert_allclose(actual, np.r_[case["M"], np.ravel(case["S"]), np.transpose(case["V"]).ravel()], rtol=1e-9)


def reference_rollout(case):
    """The cart-pole of the reference file, the policy's values in torch, and the leaves that give them."""
    sensors = {name: {"kind": "custom", "angle": name == "a"} for name in ("x", "v", "w", "a")}
    rig = load_rig(
        {
            "board": "m4",
            "rate_hz": 10,
            "sensors": sensors,
            "actuators": {"f": {"kind": "custom", "limit": 10}},
        }
    )
    errors = ("(x + 0.5 * sin(a)) / 0.25", "(0.5 + 0.5 * cos(a)) / 0.25")
    problem = Problem.of(rig, Settings(errors=errors, trial_s=4, centres=10, method="moments"))
    dynamics = SimpleNamespace(
        processes=reference_processes(case),
        process_noise=np.zeros(4),
        integration=(np.eye(4), np.eye(4)),
        start=np.zeros(4),
        start_std=np.full(4, 0.1),
    )
    given = case["policy_centres"], case["policy_targets"], np.log(case["policy_lengthscales"])
    centres, targets, log_lengths = leaves = [
        torch.tensor(v, dtype=torch.float64, requires_grad=True) for v in given
    ]
    gram = torch.exp(-0.5 * (((centres[:, None] - centres) / log_lengths.exp()) ** 2).sum(-1))
    weights = torch.linalg.solve(gram + 1e-4 * torch.eye(10, dtype=torch.float64), targets)
    return (
        MomentMatching(Policy(problem), dynamics),
        torch.cat([centres.ravel(), log_lengths, weights]),
        leaves,
    )


def test_forty_steps_give_the_reference_value_and_gradient(shared):
    case = json.loads((shared / "reference" / "cartpole_value_gradient.json").read_text())
    rollout, values, leaves = reference_rollout(case)
    value, gradient = rollout(values.detach().numpy())
    assert value == pytest.approx(case["value"], rel=1e-6)
    actual = torch.autograd.grad(values, leaves, torch.tensor(gradient))
    for found, name in zip(actual, ("grad_centres", "grad_targets", "grad_log_lengthscales"), strict=True):
        assert np.linalg.norm(found.numpy() - case[name]) < 1e-6 * np.linalg.norm(case[name])
