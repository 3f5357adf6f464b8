import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_allclose
from onnx import TensorProto, helper, numpy_helper
from scipy.integrate import solve_ivp
from scipy.stats import ks_2samp

import rigloop
from rigloop import CheckError, UserError
from rigloop_codegen import ops
from rigloop_codegen.graph import Graph

pytestmark = pytest.mark.filterwarnings("ignore")
OBSERVED = "sin(theta), rate(theta)"


def example(factory, name):
    folder = factory.mktemp("rigs") / name
    rigloop.init(folder, name)
    return folder


@pytest.fixture(scope="module")
def pendulum(tmp_path_factory):
    return example(tmp_path_factory, "pendulum")


@pytest.fixture(scope="module")
def leaning(tmp_path_factory):
    """The same pendulum, with a goal where it hangs at an angle that a linear policy can hold."""
    folder = example(tmp_path_factory, "pendulum")
    text = (folder / "rig.toml").read_text()
    (folder / "rig.toml").write_text(text.replace("theta = 3.14159265", "theta = 0.2"))
    return folder


@pytest.fixture
def holding(tmp_path):
    """Near 0.54 - 0.5 sin(theta) - 0.2 rate(theta), through a hidden layer."""
    gains = np.linspace(0.1, 0.3, 8)
    weights = {"w": np.outer([-0.5, -0.2], gains), "b": 0.54 * gains, "v": 1 / (8 * gains[:, None])}
    nodes = [
        helper.make_node("Gemm", ["obs", "w", "b"], ["sums"]),
        helper.make_node("Tanh", ["sums"], ["hidden"]),
        helper.make_node("MatMul", ["hidden", "v"], ["action"]),
    ]
    ends = [
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, k])] for n, k in (("obs", 2), ("action", 1))
    ]
    tensors = [numpy_helper.from_array(values.astype("f"), name) for name, values in weights.items()]
    onnx.save(helper.make_model(helper.make_graph(nodes, "policy", *ends, tensors)), tmp_path / "policy.onnx")
    return tmp_path / "policy.onnx"


@pytest.mark.parametrize("levels", [None, [-0.4, 0, 0.4]])
def test_gymnasium_accepts_the_environment(pendulum, levels):
    env = rigloop.make_env("pendulum", pendulum, levels=levels)
    check_env(env, skip_render_check=True)
    assert env.observation_space.shape == (3,)
    assert_allclose(pickle.loads(pickle.dumps(env)).reset(seed=1)[0], env.reset(seed=1)[0])


def test_an_episode_follows_the_equation_of_motion(pendulum):
    plant = rigloop.builtin_plant("pendulum").with_parameters({"dry_friction": 0})
    seen = "theta, rate(theta), previous(torque), previous(theta, 2)"
    env = rigloop.make_env(
        plant, pendulum, observations=seen, rate_hz=20, seconds=1, uncertainty=0, start_spread={"theta": 0}
    )
    env.reset(seed=0)
    observations, rewards, _, truncated, _ = map(
        np.array, zip(*(env.step([0.5]) for _ in range(20)), strict=True)
    )

    def pendulum_law(_, x):
        return [x[1], (0.2 - 0.3 * 9.81 * 0.3 * np.sin(x[0]) - 0.005 * x[1]) / 0.027]

    motion = solve_ivp(pendulum_law, (0, 1), [0, 0], dense_output=True, rtol=1e-9).sol
    theta = observations[:, 0]
    # The command comes 5 to 30 ms late.
    delays_s = np.linspace(0.005, 0.03, 26)
    assert min(np.abs(motion(np.arange(1, 21) / 20 - each)[0] - theta).max() for each in delays_s) < 0.006
    assert_allclose(theta / 2.618e-3, np.round(theta / 2.618e-3), atol=1e-3)
    assert_allclose(observations[1:, 1], 20 * np.diff(theta), atol=1e-4)
    assert_allclose(observations[:, 2], 0.2)
    assert_allclose(observations[2:, 3], theta[:-2])
    assert truncated.tolist() == [False] * 19 + [True] and rewards.max() < 1e-6


def test_lanes_draw_their_own_models_and_stop_at_the_limits(tmp_path_factory):
    env = rigloop.make_vector_env(
        "cartpole", example(tmp_path_factory, "cartpole"), 50, reward="x - 0 * force"
    )
    first, _ = env.reset(seed=0)
    ends = np.zeros(50, int)
    was_stopped = np.zeros(50, bool)
    for step in range(1, 150):
        observations, rewards, stopped, _, _ = env.step(np.ones((50, 1)))
        assert observations in env.observation_space
        assert_allclose(rewards[~was_stopped], observations[~was_stopped, 0], atol=2e-3)
        assert (np.abs(observations[was_stopped, 0]) < 0.1).all() and not stopped[was_stopped].any()
        ends[stopped & (ends == 0)] = step
        was_stopped = stopped
    assert ends.all() and np.ptp(ends) > 1
    assert_allclose(env.reset(seed=0)[0], first)


def test_one_lane_is_the_single_environment(pendulum):
    single = rigloop.make_env("pendulum", pendulum, rate_hz=20, uncertainty=0.2)
    many = rigloop.make_vector_env("pendulum", pendulum, 200, rate_hz=20, uncertainty=0.2)
    many.reset(seed=0)
    lanes = [many.step(np.ones((200, 1)))[0][:, 1] for _ in range(8)][-1]
    alone = []
    for seed in range(200):
        single.reset(seed=seed)
        alone.append([single.step([1])[0][1] for _ in range(8)][-1])
    assert np.std(alone) > 0.05 and ks_2samp(alone, lanes).pvalue > 0.01


def test_a_fitted_model_makes_an_environment(tmp_path_factory):
    motor = example(tmp_path_factory, "dc-motor")
    rig = rigloop.load_rig(motor)
    ((sensor, goal),) = rig.goal.items()
    (drive,) = rig.actuator_channels
    u = np.repeat(np.random.default_rng(0).uniform(-1, 1, 50), 20) * drive.high
    y = np.convolve(u, np.r_[0, 0.1 * 0.9 ** np.arange(200)])[:1000] * 2 * goal / drive.high
    model = rigloop.fit(
        {drive.name: u, sensor: y}, inputs=drive.name, outputs=sensor, model="arx", dt=rig.dt_s
    )
    env = rigloop.make_env(model, motor, rate_hz=0.25 / rig.dt_s, uncertainty=0)
    env.reset(seed=0)
    observation, reward, *_ = [env.step([0.5]) for _ in range(30)][-1]
    assert observation[0] == pytest.approx(goal, rel=0.1) and reward > 0.95


@pytest.mark.parametrize("name", ["PPO", "SAC", "TD3", "DQN"])
def test_a_baselines_agent_gives_the_commands_that_it_predicts(pendulum, name, tmp_path):
    import stable_baselines3
    from gymnasium.wrappers import RescaleAction
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    levels = [-0.4, 0.1, 0.3] if name == "DQN" else None
    env = rigloop.make_env("pendulum", pendulum, observations="theta, cos(theta)", levels=levels)
    scaler = VecNormalize(DummyVecEnv([lambda: env if levels else RescaleAction(env, -2.0, 2.0)]), clip_obs=2)
    scaler.obs_rms.update(np.random.default_rng(0).normal([1, 0], [2, 0.5], (100, 2)))
    method = getattr(stable_baselines3, name)
    sizes = {"n_steps": 8, "batch_size": 8} if name == "PPO" else {"buffer_size": 100}
    agent = method("MlpPolicy", scaler, policy_kwargs={"net_arch": [8]}, seed=0, **sizes).learn(8)
    for weights in agent.policy.parameters():
        torch.nn.init.normal_(weights, std=0.7)
    keywords = {"observations": "theta, cos(theta)", "rate_hz": 20, "levels": levels}
    controller = rigloop.policy(agent, pendulum, **keywords)
    theta = np.linspace(-6, 6, 60)[:, None]
    actions = agent.predict(scaler.normalize_obs(np.hstack([theta, np.cos(theta)])), deterministic=True)[0]
    expected = np.take(levels, actions) if levels else 0.2 * actions[:, 0]
    assert np.ptp(expected) > 0.05 and controller.dt_s == 0.05
    assert_allclose(controller.simulate(theta)[:, 0], expected, atol=1e-5)

    agent.save(tmp_path / "agent")
    with pytest.raises(UserError, match="VecNormalize"):
        rigloop.policy(method.load(tmp_path / "agent"), pendulum, **keywords)


def test_an_onnx_policy_runs_at_its_own_rate_in_fixed_point(cli, leaning, holding, tmp_path):
    controller = tmp_path / "controller.rlm"
    options = ["--rig", leaning, "--observations", OBSERVED, "--rate", 20, "--seconds", 3]
    cli("policy", holding, *options, "--model", "pendulum", "-o", controller)
    assert rigloop.show(controller)["policy"]["monte_carlo"]["success"] > 0.95
    assert rigloop.show(holding)["inputs"] == ["obs[0]", "obs[1]"]
    run = ["run", leaning, "--port", "sim:native", "--controller", controller, "--precision", "fixed"]
    cli(*run, "--seconds", 3, "-o", tmp_path / "first.csv")
    cli(*run, "--seconds", 3, "-o", tmp_path / "second.csv", "--calibration", tmp_path / "first.csv")
    log = rigloop.read_log(tmp_path / "second.csv")
    assert log["theta"][-1] == pytest.approx(0.2, abs=0.02)
    assert set(np.diff(np.flatnonzero(np.diff(log["torque"]))) % 5) == {0}


def test_a_policy_with_memory_follows_another_set_point(leaning):
    error, total = ops.input("error"), ops.state("total", 0)
    network = rigloop.System.from_graph(
        Graph([error], {"y": 0.5 * total + error}, {total: 0.5 * total + error})
    )
    controller = rigloop.policy(network, leaning, observations="0.2 - theta", rate_hz=50)
    assert_allclose(controller.simulate(np.zeros((3, 1)))[:, 0], 0.4 * np.array([0.2, 0.3, 0.35]))
    log = rigloop.run(leaning, "sim:native", controller=controller, seconds=0.1, setpoint="theta=-0.1@0").log
    assert log["torque"][0] == pytest.approx(-0.04, abs=0.005)


def test_a_discrete_onnx_policy_needs_its_levels(pendulum, shared):
    path = shared / "cases/sb3-dqn.onnx"
    keywords = {
        "observations": "9 * sin(2 * theta), 9 * cos(3 * theta), 9 * sin(theta), -9 * cos(theta)",
        "rate_hz": 50,
    }
    with pytest.raises(UserError, match="is an index"):
        rigloop.policy(path, pendulum, **keywords)
    theta = np.linspace(-3, 3, 30)[:, None]
    session = onnxruntime.InferenceSession(path)
    rows = 9 * np.hstack([np.sin(2 * theta), np.cos(3 * theta), np.sin(theta), -np.cos(theta)]).astype("f")
    chosen = [session.run(None, {session.get_inputs()[0].name: row[None]})[0].item() for row in rows]
    controller = rigloop.policy(path, pendulum, levels=[-0.3, 0.2], **keywords)
    assert len(set(chosen)) == 2
    assert_allclose(controller.simulate(theta)[:, 0], np.take([-0.3, 0.2], chosen))


def test_mistakes_are_named(leaning, holding, tmp_path):
    for keywords, message in [
        ({"rate_hz": None}, "rate_hz="),
        ({"rate_hz": 30}, "whole multiple"),
        ({"observations": "theta"}, "takes 2 observations"),
        ({"observations": "theta, omega"}, "'omega' is no formula"),
        ({"observations": "theta, torque"}, "not chosen yet"),
        ({"observations": "theta, next(theta)"}, "no formula"),
        ({"levels": [0, 1]}, "levels="),
        ({"action": "actions"}, "Did you mean 'action'"),
    ]:
        with pytest.raises(UserError, match=message):
            rigloop.policy(holding, leaning, **{"observations": OBSERVED, "rate_hz": 20, **keywords})
    with pytest.raises(UserError, match="rigloop policy"):
        rigloop.run(leaning, "sim:native", controller=holding, seconds=1)
    env = rigloop.make_env("pendulum", leaning, observations=OBSERVED, rate_hz=20)
    with pytest.raises(CheckError, match="not safe"):
        rigloop.policy(holding, env, action_range=(1, -1), output=tmp_path / "controller.rlm")
    assert not (tmp_path / "controller.rlm").exists()


def test_a_transfer_matrix_needs_no_slycot():
    import control

    tops = [[[2, 1], [3]], [[0], [1, 0, 4]]]
    bottoms = [[[1, 0], [2, 0]], [[1], [1, 2, 5]]]
    system = rigloop.from_control(control.tf(tops, bottoms), 0.01)
    u = np.random.default_rng(0).normal(size=(200, 2))
    expected = np.zeros((200, 2))
    for i, j in [(0, 0), (0, 1), (1, 1)]:
        expected[:, i] += control.forced_response(
            control.tf(tops[i][j], bottoms[i][j]).sample(0.01), U=u[:, j]
        ).y[0]
    assert_allclose(system.simulate(u), expected, atol=1e-8)
    assert system.graph.initial_state.size == 3
