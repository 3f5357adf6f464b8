import re
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest
import six_axes as six

import rigloop
from rigloop.arms.dynamics import Posed, Regressor
from rigloop.arms.inertia import parameters_of
from rigloop.arms.read import read_arm
from rigloop.logs import write_csv
from rigloop_codegen.errors import CheckError, UserError

TIME_S, MOTION = six.motion(0)
FRESH = six.motion(1, seconds=10)[1]
MJCF = """<mujoco><compiler angle="radian"/><option gravity="1 0 -9"/><worldbody>
<body pos="0 0 1" euler="0.2 0.1 0"><joint name="a" axis="0 1 1" pos="0.1 0 0" ref="0.3" armature="0.02"/>
<joint name="b" type="slide" axis="1 0 0" damping="0.4"/><geom type="box" size="0.2 0.05 0.03" pos="0.2 0 0"/>
<body pos="0.4 0 0"><geom size="0.04"/><body euler="0 1 0"><joint name="c" pos="0 0.1 0"/>
<geom type="capsule" size="0.02 0.1" pos="0.1 0 0.1"/></body></body></body></worldbody>
<actuator><motor name="push" joint="b" gear="3"/></actuator></mujoco>"""


def random_tree(rng):
    parts = ['<robot name="tree"><link name="l0"/>']
    for i, kind in enumerate(
        ["revolute", *rng.choice(["revolute", "continuous", "prismatic", "fixed"], 7)], 1
    ):
        origin, centre = (f'<origin xyz="{numbers(rng)}" rpy="{numbers(rng)}"/>' for _ in range(2))
        parts.append(
            f'<link name="l{i}"><inertial>{centre}<mass value="{rng.uniform(0.2, 3)}"/><inertia ixx="0.2" '
            f'iyy="0.3" izz="0.4" ixy="0" ixz="0" iyz="0"/></inertial></link>'
            f'<joint name="j{i}" type="{kind}">'
            f'<parent link="l{rng.integers(max(i - 2, 0), i)}"/><child link="l{i}"/>{origin}'
            f'<axis xyz="{numbers(rng)}"/><limit lower="-9" upper="9" velocity="1" effort="1"/></joint>'
        )
    return "".join(parts) + "</robot>"


def numbers(rng):
    return " ".join(map(str, rng.normal(size=3)))


def is_possible(tensor):
    moments = np.linalg.eigvalsh(tensor)
    return moments[0] > 0 and moments[0] + moments[1] >= moments[2]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("arm") / "six.urdf"
    path.write_text(six.urdf(error=0.3))
    return path


@pytest.fixture(scope="module")
def log():
    return six.recorded(TIME_S, MOTION, six.true_forces(MOTION))


@pytest.fixture(scope="module")
def found(file, log):
    return rigloop.discover(log, six.Q, six.U, urdf=file)


@pytest.mark.parametrize("seed", range(6))
def test_newton_euler_and_the_regressor_agree_with_mujoco_on_random_trees(tmp_path, seed):
    rng = np.random.default_rng(seed)
    (tmp_path / "tree.urdf").write_text(text := random_tree(rng))
    arm = read_arm(tmp_path / "tree.urdf")
    # Fusing fixed links would cost MuJoCo digits.
    unfused = text.replace("</robot>", '<mujoco><compiler fusestatic="false"/></mujoco></robot>')
    model = mujoco.MjModel.from_xml_string(unfused)
    assert arm.names == [model.joint(i).name for i in range(model.njnt)]
    state = rng.normal(size=(3, model.nv))
    expected = six.link_forces(model, state[:, None])[0]
    inertias = np.array([parameters_of(joint.inertia) for joint in arm.joints])
    q, dq, ddq = state.tolist()
    assert Posed(arm, q).forces(inertias.tolist(), dq, ddq) == pytest.approx(expected, abs=1e-9)
    regressor = Regressor(arm)
    matrix = regressor.dense(regressor.entries(state.reshape(-1, 1)))[..., 0]
    assert matrix @ inertias.ravel() == pytest.approx(expected, abs=1e-9)


def test_an_mjcf_tree_has_equations_that_move_as_mujoco_does(tmp_path):
    (tmp_path / "tree.xml").write_text(MJCF.replace("<option", '<option integrator="RK4" timestep="0.001"'))
    simulated = rigloop.load_plant(tmp_path / "tree.xml")
    steppers = [each.stepper(0.005, {"a": 0.5, "dc": 2}) for each in (simulated, simulated.equations())]
    theirs, ours = (np.array([list(each.step([np.sin(k / 9)])) for k in range(100)]) for each in steppers)
    assert np.ptp(theirs, axis=0).min() > 0.1
    assert ours == pytest.approx(theirs, abs=1e-5)


def test_a_urdf_is_a_plant_that_falls_as_mujoco_does(file):
    plant = rigloop.load_plant(file)
    assert plant.input_names[0] == "tau_j1"
    model = mujoco.MjModel.from_xml_path(str(file))
    model.opt.integrator = mujoco.mjtIntegrator.mjINT_RK4
    data = mujoco.MjData(model)
    data.qfrc_applied[0] = 2
    mujoco.mj_step(model, data, 100)
    ours = plant.system(0.002).simulate(np.tile([2, 0, 0, 0, 0, 0], (101, 1)))[-1]
    assert ours == pytest.approx([*data.qpos, *data.qvel], abs=1e-4)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('type="revolute"', 'type="floating"', "j1.*floating"),
        ('<parent link="link2"/>', '<parent link="lnk2"/>', "lnk2"),
        ('<child link="link3"/>', '<child link="link2"/>', "two joints"),
        ('xyz="0 0 0.15"', 'xyz="0 0 0,15"', "j1.*0,15"),
        ('xyz="0 0 0.15"', 'xyz="0 0 ${height}"', "xacro"),
        ("</robot>", "", "not valid XML"),
    ],
)
def test_a_faulty_urdf_is_refused_with_its_cause(tmp_path, old, new, message):
    (tmp_path / "arm.urdf").write_text(six.urdf().replace(old, new, 1))
    with pytest.raises(UserError, match=message):
        rigloop.load_plant(tmp_path / "arm.urdf")


def test_a_noisy_arm_gives_its_forces_on_a_fresh_motion_and_honest_errors(found, tmp_path):
    assert six.errors(found.inverse, FRESH, six.true_forces(FRESH)).max() < 0.003
    joints = list(found.result["joints"].values())
    assert all(is_possible(joint["inertia_kg_m2"]) and joint["gain"] == pytest.approx(1) for joint in joints)
    assert joints[0]["mass_kg"] == pytest.approx(read_arm(found.arm.path).joints[0].inertia[3, 3], rel=1e-4)

    (tmp_path / "true.urdf").write_text(six.urdf())
    truth = {f"j{i + 1}.armature": value for i, value in enumerate(six.ARMATURE)}
    for joint in read_arm(tmp_path / "true.urdf").joints:
        names = (f"{joint.name}.{name}" for name in "m mx my mz Ixx Ixy Iyy Ixz Iyz Izz".split())  # noqa: SIM905
        truth |= dict(zip(names, parameters_of(joint.inertia), strict=True))
    misses = [
        (each["value"] - sum(truth[name] * weight for name, weight in each["sum_of"].items())) / each["std"]
        for each in found.result["base_parameters"]
    ]
    assert len(misses) == 40
    assert 0.4 < np.sqrt(np.mean(np.square(misses))) < 1.6


def test_currents_with_unknown_gains_and_gear_friction(file):
    gains = np.array([12, -13, 10, 8, -3, 2])
    log = six.recorded(TIME_S, MOTION, six.true_forces(MOTION, geared=True) / gains, unit="A")
    found = rigloop.discover(log, six.Q, six.U, urdf=file)
    assert six.errors(found.inverse, FRESH, six.true_forces(FRESH, geared=True) / gains).max() < 0.015
    joints = list(found.result["joints"].values())
    ratios = [joint["gain"] for joint in joints] / gains
    assert ratios / ratios[1] == pytest.approx(1, abs=0.02)
    assert all({"load", "stribeck"} <= {each["law"] for each in joint["friction"]} for joint in joints[:3])


def test_a_second_log_gives_the_payload(file, log):
    time_s, motion = six.motion(2, seconds=10)
    loaded = six.recorded(time_s, motion, six.true_forces(motion, payload_kg=1.5), seed=1)
    found = rigloop.discover(log, six.Q, six.U, urdf=file, payload=loaded)
    assert found.result["payload"]["mass_kg"] == pytest.approx(1.5, abs=0.01)
    assert found.result["payload"]["centre_m"] == pytest.approx([0.08, 0.02, 0], abs=0.002)
    assert six.errors(found.inverse, FRESH, six.true_forces(FRESH)).max() < 0.005


def test_the_command_writes_files_that_mujoco_reads_as_the_true_arm(cli, file, log, tmp_path):
    """The joints are named, out of order, and in degrees."""
    order = [3, 0, 5, 1, 4, 2]
    names = [f"j{i + 1}.pos" for i in order]
    table = np.column_stack([TIME_S, np.degrees(log.columns(six.Q))[:, order], log.columns(six.U)])
    write_csv(tmp_path / "log.csv", ["time", *(f"{name} [deg]" for name in names), *six.U], table)
    common = ["discover", tmp_path / "log.csv", "--positions", ",".join(names)]
    common += ["--forces", ",".join(six.U[i] for i in order)]
    saved = {key: tmp_path / f"{key}.rlm" for key in ("output", "inverse", "gravity")}
    options = [part for key, path in saved.items() for part in (f"--{key}", path)]
    cli(*common, "--urdf", file, "--export", tmp_path / "arm.urdf", *options, "--report", tmp_path / "a.html")
    cli(*common, "--urdf", file, "--export", tmp_path / "arm.xml")
    cli(*common, "--urdf", tmp_path / "arm.xml", "--export", tmp_path / "again.xml")
    assert "being read" in cli(*common, "--urdf", file, "--export", file, code=2)["error"]

    forces = six.true_forces(FRESH)
    assert "a comment" in (tmp_path / "arm.urdf").read_text()
    for name in ("arm.urdf", "arm.xml", "again.xml"):
        model = mujoco.MjModel.from_xml_path(str(tmp_path / name))  # it refuses an impossible inertia
        if name == "arm.urdf":  # MuJoCo reads no armature from URDF
            model.dof_armature = [
                each.get("armature") for each in ElementTree.parse(tmp_path / name).iter("dynamics")
            ]
        own = six.link_forces(model, FRESH) + model.dof_armature * FRESH[2]
        own += model.dof_damping * FRESH[1] + model.dof_frictionloss * np.sign(FRESH[1])
        assert (np.linalg.norm(own - forces, axis=0) < 0.01 * np.linalg.norm(forces, axis=0)).all()
    assert six.errors(rigloop.load(saved["inverse"]), FRESH[..., order], forces[:, order]).max() < 0.005
    holding = six.true_forces(FRESH * [[[1]], [[0]], [[0]]])[:, order]
    assert rigloop.load(saved["gravity"]).simulate(FRESH[0][:, order]) == pytest.approx(holding, abs=0.08)
    plant = rigloop.load_plant(saved["output"])
    start = dict(zip(plant.state_names, FRESH[:2, 0, order].ravel(), strict=True))
    run = plant.system(0.005, start).simulate((forces[:20] + forces[1:21])[:, order] / 2)
    assert run[:, :6] == pytest.approx(FRESH[0, :20][:, order], abs=2e-3)


def test_a_still_joint_and_a_file_without_inertias(tmp_path):
    (tmp_path / "bare.urdf").write_text(re.sub("<inertial>.*?</inertial>", "", six.urdf()))
    motion, fresh = (
        each * [1, 1, 1, 1, 0, 1] + [[[0, 0, 0, 0, 0.7, 0]], [[0] * 6], [[0] * 6]] for each in (MOTION, FRESH)
    )
    log = six.recorded(TIME_S, motion, six.true_forces(motion))
    found = rigloop.discover(log, six.Q, six.U, urdf=tmp_path / "bare.urdf")
    assert found.result["needs_excitation"] == ["q5"]
    assert np.delete(six.errors(found.inverse, fresh, six.true_forces(fresh)), 4).max() < 0.01


def test_forces_of_another_motion_and_six_axes_without_a_file_are_refused(file, log):
    other = six.recorded(
        TIME_S, MOTION, six.true_forces(six.motion(5)[1]) - six.true_forces(six.motion(6)[1])
    )
    with pytest.raises(CheckError, match="does not explain"):
        rigloop.discover(other, six.Q, six.U, urdf=file)
    with pytest.raises(UserError, match="URDF"):
        rigloop.discover(log, six.Q, six.U)


def test_the_exciting_trajectory_keeps_its_limits_and_halves_the_errors(cli, file, tmp_path):
    options = ["--speed", 1.5, "--acceleration", 4, "--limit", "j2=-0.5:1.5", "--rate", 200]
    cli("excite", file, "-o", tmp_path / "plan.csv", *options)
    plan = rigloop.read_log(tmp_path / "plan.csv")
    q = plan.columns([f"j{i}" for i in range(1, 7)])
    dq = np.gradient(q, 0.005, axis=0)
    planned = np.array([q, dq, np.gradient(dq, 0.005, axis=0)])[:, : len(TIME_S)]
    assert (np.abs(planned).max(axis=(1, 2)) <= [1.8, 1.5, 4]).all()
    assert -0.5 <= q[:, 1].min() < q[:, 1].max() <= 1.5
    assert np.abs(dq[[0, -1]]).max() < 1e-3
    room = np.array([[1.8, 1, 1.8, 1.8, 1.8, 1.8], [1.5] * 6, [4] * 6])
    random = MOTION * (room / np.abs(MOTION).max(axis=1)).min(axis=0)
    random[0, :, 1] += 0.5

    def errors(motion):
        log = six.recorded(TIME_S, motion, six.true_forces(motion), sizes=six.true_forces(MOTION).std(axis=0))
        return [
            each["std"] for each in rigloop.discover(log, six.Q, six.U, urdf=file).result["base_parameters"]
        ]

    assert np.exp(np.mean(np.log(np.divide(errors(planned), errors(random))))) < 0.5


def test_a_planar_arm_far_from_its_file_changes_even_what_no_equation_has(tmp_path):
    """The file's inertias about the other axes leave no possible link with the true ones."""
    planar = re.sub(r'(<axis xyz=)"[^"]*"', r'\1"0 1 0"', re.sub(r' rpy="[^"]*"', "", six.urdf()))
    (tmp_path / "small.urdf").write_text(re.sub(r'(<inertial><origin xyz=)"[^"]*"', r'\1"0 0 0"', planar))
    model = mujoco.MjModel.from_xml_string(planar)
    log = six.recorded(TIME_S, MOTION, six.link_forces(model, MOTION))
    found = rigloop.discover(log, six.Q, six.U, urdf=tmp_path / "small.urdf")
    assert six.errors(found.inverse, FRESH, six.link_forces(model, FRESH)).max() < 0.01
