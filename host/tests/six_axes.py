"""A six-axis arm whose true forces come from MuJoCo, and whose file is wrong by tens of percent."""

import mujoco
import numpy as np

from rigloop.logs import Log

Q = [f"q{i}" for i in range(1, 7)]
U = [f"u{i}" for i in range(1, 7)]
ORIGINS = ["0 0 0.15", "0 0.1 0.05", "0 -0.08 0.4", "0.03 0 0.35", "0 0.09 0.02", "0 0.02 0.09"]
TURNS = ["0 0 0", "0 0.3 0", "0 0 0", "0 1.5707963267948966 0", "0 0 0.2", "0 0 0"]
AXES = ["0 0 1", "0 1 0", "0 -1 0", "0 0 1", "0 1 0", "1 0 0"]
MASSES = np.array([4.0, 6.0, 2.5, 1.2, 1.0, 0.5])
ARMATURE = np.array([0.5, 0.6, 0.3, 0.05, 0.04, 0.03])
VISCOUS = np.array([3.0, 4.0, 2.0, 0.5, 0.4, 0.3])
DRY = np.array([4.0, 5.0, 3.0, 0.8, 0.7, 0.5])


def urdf(error=0.0, payload_kg=0.0):
    rng = np.random.default_rng(1)
    parts = ['<robot name="six"><!-- a comment --><link name="link0"/>']
    for i, mass in enumerate(MASSES):
        centre = np.array((ORIGINS * 2)[i + 1].split(), float) / 2 + 0.05 * error * rng.normal(size=3)
        mass *= np.exp(error * rng.normal())
        a, b, c = mass * np.array([0.002, 0.003, 0.008]) * np.exp(error * rng.normal(size=3))
        parts.append(
            f'<link name="link{i + 1}"><inertial><origin xyz="{" ".join(map(str, centre))}"/>'
            f'<mass value="{mass}"/><inertia ixx="{b + c}" iyy="{a + c}" izz="{a + b}" '
            f'ixy="0" ixz="0" iyz="0"/></inertial></link>'
            f'<joint name="j{i + 1}" type="revolute"><parent link="link{i}"/>'
            f'<child link="link{i + 1}"/><origin xyz="{ORIGINS[i]}" rpy="{TURNS[i]}"/><axis xyz="{AXES[i]}"/>'
            '<limit lower="-2" upper="2" velocity="2.5" effort="100"/></joint>'
        )
    mass = 0.2 + payload_kg
    return "".join(parts) + (
        f'<link name="tool"><inertial><mass value="{mass}"/><inertia ixx="1e-3" iyy="1e-3" izz="1e-3" '
        'ixy="0" ixz="0" iyz="0"/></inertial></link><joint name="flange" type="fixed"><parent link="link6"/>'
        '<child link="tool"/><origin xyz="0.08 0.02 0" rpy="0.4 0 0"/></joint></robot>'
    )


def motion(seed, seconds=20.0, rate_hz=200):
    """The times, and [position, speed and acceleration, row, joint]."""
    rng = np.random.default_rng(seed)
    time_s = np.arange(0, seconds, 1 / rate_hz)
    omega = 2 * np.pi * rng.uniform(0.7, 1.3, (6, 5)) * [0.06, 0.13, 0.25, 0.45, 0.8]
    phase = omega * time_s[:, None, None] + rng.uniform(0, 7, (6, 5))
    size = np.array([0.9, 0.6, 0.3, 0.15, 0.07])
    return time_s, np.array([(size * omega**k * np.sin(phase + k * np.pi / 2)).sum(axis=2) for k in range(3)])


def link_forces(model, states):
    data = mujoco.MjData(model)
    forces = np.empty(states.shape[1:])
    for force, (data.qpos, data.qvel, data.qacc) in zip(forces, states.swapaxes(0, 1), strict=True):
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_comVel(model, data)
        mujoco.mj_rne(model, data, 1, force)
    return forces


def true_forces(states, geared=False, payload_kg=0.0):
    """`geared` adds Stribeck and load-dependent friction."""
    _, dq, ddq = states
    links = link_forces(mujoco.MjModel.from_xml_string(urdf(payload_kg=payload_kg)), states)
    level = DRY + geared * (0.5 * DRY * np.exp(-np.abs(dq / 0.2)) + 0.12 * np.abs(links))
    return links + ARMATURE * ddq + VISCOUS * dq + level * np.sign(dq)


def recorded(time_s, states, forces, seed=0, counts=2**14, noise=0.02, unit="", sizes=None):
    q = np.round(states[0] * counts / (2 * np.pi)) * 2 * np.pi / counts if counts else states[0]
    sizes = forces.std(axis=0) if sizes is None else sizes
    noisy = forces + noise * sizes * np.random.default_rng(seed).normal(size=forces.shape)
    return Log("the arm", dict(zip(Q + U, [*q.T, *noisy.T], strict=True)), time_s, dict.fromkeys(U, unit))


def errors(inverse, states, forces):
    """Each joint's RMS error, as a share of its RMS force."""
    missed = inverse.simulate(np.hstack(states)) - forces
    return np.linalg.norm(missed, axis=0) / np.linalg.norm(forces, axis=0)
