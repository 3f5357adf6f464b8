"""Steps a second of the Gymnasium environments, beside MuJoCo's inverted pendulum. One core, by CPU time.

The peer needs `pip install "gymnasium[mujoco]"`.
"""

import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np

import rigloop

TIMED_S = 1.0
REPEATS = 3


def steps_a_second(env):
    """With random actions, and with the resets that they cause."""
    count = getattr(env, "num_envs", None)
    env.reset(seed=0)
    actions = [env.action_space.sample() for _ in range(100)]
    rates = []
    for _ in range(REPEATS):
        steps = 0
        began_s = time.process_time()
        while (spent_s := time.process_time() - began_s) < TIMED_S:
            for action in actions:
                _, _, terminated, truncated, _ = env.step(action)
                if count is None and (terminated or truncated):
                    env.reset()
            steps += len(actions) * (count or 1)
        rates.append(steps / spent_s)
    return np.median(rates)


with tempfile.TemporaryDirectory() as folder:
    rig = Path(folder) / "rig"
    rigloop.init(rig, "cartpole")
    # MuJoCo's is a cart-pole too, and a step of it is 0.04 s.
    envs = {
        "InvertedPendulum-v5": gymnasium.make("InvertedPendulum-v5"),
        "InvertedPendulum-v5, 256 in SyncVectorEnv": gymnasium.make_vec("InvertedPendulum-v5", 256, "sync"),
        "make_env": rigloop.make_env("cartpole", rig, rate_hz=25),
        "make_vector_env, 32": rigloop.make_vector_env("cartpole", rig, 32, rate_hz=25),
        "make_vector_env, 256": rigloop.make_vector_env("cartpole", rig, 256, rate_hz=25),
        "make_vector_env, 4096": rigloop.make_vector_env("cartpole", rig, 4096, rate_hz=25),
    }
    rates = {name: steps_a_second(env) for name, env in envs.items()}
peer = max(rate for name, rate in rates.items() if name.startswith("Inverted"))
for name, rate in rates.items():
    print(f"{name:44} {rate:12,.0f} {rate / peer:7.1f}x")
