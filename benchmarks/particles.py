"""The learner's particle gradient beside jitted JAX, in float32 and CPU time on one core. Needs Linux.

    pip install jax
    python benchmarks/particles.py

JAX gets the learner's own graph, operation by operation, under `scan` and `value_and_grad`. It is timed
in each of several forms, with its arrays already on its device. Compilation is not timed. Each form is first
checked against ours in float64, since a trial magnifies float32's rounding.
"""

import os
import time
import timeit
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from threadpoolctl import threadpool_limits

from rigloop.control.learning.learnt import PolynomialDynamics, SmoothDynamics
from rigloop.control.learning.particles import SAMPLING, imagined_step
from rigloop.control.learning.policies import Policy
from rigloop.control.learning.search import SCHEDULE
from rigloop.rig import example_folder
from rigloop.tasks.learn import learn
from rigloop_codegen.backends.tape import LossGradient
from rigloop_codegen.graph import spans
from rigloop_codegen.operations import ELEMENTWISE, Op

PARTICLES = SAMPLING.gradient_particles
TRIALS = {"pilco-cartpole": 5, "unicycle": 10}
FORMS = [(0, False, 1), (1, False, 1), (0, True, 1), (0, False, 2)]  # the keywords of jax_gradient
FUNCTIONS = {op: getattr(jnp, function.__name__, None) for op, function in ELEMENTWISE.items()} | {
    Op.SIGMOID: jax.nn.sigmoid,
    Op.SELECT: lambda condition, a, b: jnp.where(condition != 0, a, b),
    Op.CONCAT: lambda *parts: jnp.concatenate(parts),
    Op.SUM: partial(jnp.sum, keepdims=True),
}


@partial(jax.custom_vjp, nondiff_argnums=[0])
def clip_gradient(limit, x):
    return x


clip_gradient.defvjp(
    lambda limit, x: (x, None), lambda limit, _, d: (d * (limit / jnp.maximum(jnp.linalg.norm(d), limit)),)
)


def jax_operation(node, args):
    if node.op is Op.CONSTANT:
        return jnp.asarray(node.data)
    if node.op is Op.GATHER:
        is_slice = (np.diff(node.data) == 1).all()
        return args[0][node.data[0] : node.data[-1] + 1] if is_slice else args[0][node.data]
    if node.op is Op.SCATTER:
        return jnp.zeros(node.size).at[node.data].add(args[0], mode="promise_in_bounds")
    if node.op is Op.MATMUL:
        return (args[0].reshape(node.dims[:2]) @ args[1].reshape(node.dims[1:])).ravel()
    if node.op is Op.CLIP_GRADIENT:
        return clip_gradient(float(node.data[0]), args[0])
    return FUNCTIONS[node.op](*args).astype(float)


def jax_gradient(graph, drawn, *, axis, recomputes, unroll):
    """`axis` is where the particles lie in the states, inputs and draws."""

    def step(policy, draw, state, row):
        values = {}
        groups = graph.tunables, drawn, graph.states, graph.inputs
        for nodes, flat in zip(groups, (policy, draw, state, row), strict=True):
            values |= {graph.by_name[name]: flat[span] for name, span in spans(nodes).items()}
        for node in graph.nodes:
            if node not in values:
                values[node] = jax_operation(node, [values[arg] for arg in node.args])
        return jnp.concatenate([values[new] for new in graph.updates.values()]), values[graph.outputs["loss"]]

    def loss(policy, inputs, starts, draws):
        together = partial(jax.vmap(step, (None, axis, axis, axis), axis), policy, draws)
        body = jax.checkpoint(together, prevent_cse=False) if recomputes else together
        return jax.lax.scan(body, starts, inputs, unroll=unroll)[1].sum()

    return jax.jit(jax.value_and_grad(loss))


def search_problem(example, rng):
    """The graph that the learner descends after some trials, and the arguments of one gradient."""
    learnt = learn(example_folder(example), "sim:native", trials=TRIALS[example], settings={"effort": 0.1})
    problem, trials = learnt.problem, [attempt.trial for attempt in learnt.attempts]
    if problem.is_polynomial:
        belief, descent = PolynomialDynamics(problem, trials, rng).belief(), SCHEDULE.fine
    else:
        belief = SmoothDynamics(problem, trials, [None] * len(problem.task.names), rng).belief()
        descent = SCHEDULE.rbf_rough
    graph = imagined_step(Policy(problem), belief, False, descent.adjoint_limit)
    inputs = rng.normal(size=(problem.horizon_steps, graph.input_size, PARTICLES))
    inputs[:, -graph.inputs[-1].size :] = 1  # no dropout
    starts = np.tile(graph.initial_state, (PARTICLES, 1))
    arguments = learnt.plan.values, inputs.transpose(2, 0, 1), starts, belief.draw(rng, PARTICLES)
    return graph, arguments


def gradients(graph, arguments, dtype):
    """Calls that give the value and gradient: ours, and each form in JAX."""
    policy, inputs, starts, draws = (array.astype(dtype) for array in arguments)
    drawn = [node for node in graph.parameters if node.op is not Op.TUNABLE]
    ours = LossGradient(graph, dtype=dtype, lanes=PARTICLES, per_lane=[node.name for node in drawn])
    calls = {"Rigloop": partial(ours, policy, inputs, starts, draws)}
    for axis, recomputes, unroll in FORMS:
        batched = np.moveaxis(inputs, 0, 1 + axis), np.moveaxis(starts, 0, axis), np.moveaxis(draws, 0, axis)
        peer = jax_gradient(graph, drawn, axis=axis, recomputes=recomputes, unroll=unroll)
        peer = partial(peer, *map(jnp.array, (policy, *batched)))
        name = f"JAX, particles on axis {axis}" + ", recomputed" * recomputes + f", unrolled by {unroll}"
        calls[name] = lambda peer=peer: jax.block_until_ready(peer())
    return calls


def compare(example):
    graph, arguments = search_problem(example, np.random.default_rng(0))
    print(f"{example}: {PARTICLES} particles, {arguments[1].shape[1]} steps, {arguments[0].size} parameters")
    with jax.enable_x64():
        (value, gradient), *theirs = (call() for call in gradients(graph, arguments, np.float64).values())
        value_error = max(abs(each / value - 1) for each, _ in theirs)
        slope_error = max(np.linalg.norm(each - gradient) for _, each in theirs) / np.linalg.norm(gradient)
        print(f"  JAX's value differs by {value_error:.0e} of ours, and its gradient by {slope_error:.0e}")
        assert value_error < 1e-8 and slope_error < 1e-8
    calls = gradients(graph, arguments, np.float32)
    timings = [
        [timeit.timeit(call, timer=time.process_time, number=3) / 3 for call in calls.values()]
        for _ in range(15)
    ]
    seconds = np.min(timings, axis=0)
    for name, each in zip(calls, seconds, strict=True):
        print(f"  {name:52} {1e3 * each:6.2f} ms")
    print(f"  {seconds[1:].min() / seconds[0]:.1f} times faster than the best (floor 2)")


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # XLA sizes its thread pool by this
    with threadpool_limits(1):
        for example in TRIALS:
            compare(example)
