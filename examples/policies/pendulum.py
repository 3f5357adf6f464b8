"""From a log to a PPO swing-up on an emulated Uno, in fixed point. Needs stable-baselines3.

The policy trains on the discovered model alone. Only the log and `hil` meet the true plant.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import rigloop

seed = int(sys.argv[1]) if sys.argv[1:] else 0
torch.set_num_threads(1)
rig = Path(tempfile.mkdtemp()) / "pendulum"
rigloop.init(rig, "pendulum")
rigloop.run(rig, "sim:uno", excite="multisine", seconds=20, output=rig / "log.csv", seed=seed)
model = rigloop.discover(rig / "log.csv", "theta", "torque")
print(model)


# Starts all round the circle find the goal. Starts at rest learn to break away from dry friction.
make_env = partial(rigloop.make_env, model, rig, rate_hz=25, seconds=8)
anywhere = partial(make_env, start_spread={"theta": 3.0, "dtheta": 2.0})
envs = DummyVecEnv([anywhere] * 10 + [make_env] * 6)

began_s = time.process_time()
agent = PPO(
    "MlpPolicy",
    VecNormalize(envs),
    n_steps=256,
    batch_size=512,
    learning_rate=lambda remaining: 3e-3 * remaining,
    gamma=0.98,
    policy_kwargs={"net_arch": {"pi": [16, 16], "vf": [64, 64]}},
    seed=seed,
)
agent.learn(600_000)
print(f"Trained in {time.process_time() - began_s:.0f} s of one core.")

controller = rigloop.policy(agent, make_env(), precision="fixed", output=rig / "policy.rlm")
print(controller.info["summary"])
print(rigloop.hil(rig, controller, port="sim:uno", seed=seed))
