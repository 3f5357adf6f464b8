"""Random arms on a prescribed motion, whose torques hold flaws that no term of the catalogue explains."""

import numpy as np
from scipy.signal import lfilter

GRAVITY, ENCODER_STEP_RAD = 9.81, 7.7e-4


def imperfect_arm(seed, links, tones):
    """A log, its positions' and forces' names, and the true mean diagonal of the mass matrix."""
    rng = np.random.default_rng(seed)
    dt_s = rng.choice([0.004, 0.01])
    time_s = np.arange(0, rng.uniform(8, 16), dt_s)
    q = _motion(rng, time_s, tones)
    dq = np.gradient(q, dt_s, axis=1, edge_order=2)
    torques, inertias = _torques(rng, links, q, dq, np.gradient(dq, dt_s, axis=1, edge_order=2))
    log, share = {"time": time_s}, 10 ** rng.uniform(-2, -0.8)
    for i, torque in enumerate(torques):
        friction = rng.uniform(0, 0.3) * np.sign(dq[i]) + rng.uniform(0, 0.2) * dq[i] / dq[i].std()
        torque = torque + torque.std() * friction
        log[f"angle{i}"] = np.round(q[i] / ENCODER_STEP_RAD) * ENCODER_STEP_RAD
        log[f"torque{i}"] = torque + share * torque.std() * _flaws(rng, q[i], dq[i], torque / torque.std())
    return log, list(log)[1::2], list(log)[2::2], inertias


def _motion(rng, time_s, tones):
    """Sums of sinusoids. In half of the motions the joints move in step."""
    rates = rng.uniform(2, 7) * np.append(1, rng.uniform(0.3, 2, tones - 1))
    sizes = rng.uniform(0.3, 1, (2, tones)) * rng.uniform(0.5, 1.5) / np.sqrt(tones)
    phases = rng.uniform(0, 2 * np.pi, (2, tones))
    if rng.random() < 0.5:
        phases[1] = phases[0] + np.pi * rng.integers(2) + rng.normal(0, 0.1, tones)
        sizes[1] = sizes[0] * rng.uniform(0.5, 2)
    swell = 1 + rng.uniform(0, 0.3) * np.sin(rng.uniform(0.3, 1) * time_s)
    return swell * np.sum(sizes[..., None] * np.sin(rates[:, None] * time_s + phases[..., None]), axis=1)


def _torques(rng, links, q, dq, ddq):
    inner, outer, length = rng.uniform(0.2, 2), rng.uniform(0.2, 1), rng.uniform(0.15, 0.6)
    first, weight = (0.6 * inner + outer) * length**2, (0.7 * inner + outer) * length * GRAVITY * np.sin(q[0])
    if links == 1:
        return [first * ddq[0] + weight], [first]
    reach = length * rng.uniform(0.5, 1.2)
    second, hanging = 1.1 * outer * reach**2, outer * reach * GRAVITY * np.sin(q[0] + q[1])
    along, across = outer * length * reach * np.array([np.cos(q[1]), np.sin(q[1])])
    whole, shared = first + second + 2 * along, second + along
    shoulder = whole * ddq[0] + shared * ddq[1] - across * (2 * dq[0] + dq[1]) * dq[1] + weight + hanging
    elbow = shared * ddq[0] + second * ddq[1] + across * dq[0] ** 2 + hanging
    return [shoulder, elbow], [whole.mean(), second]


def _flaws(rng, q, dq, torque):
    """Cogging, a coloured disturbance, Stribeck friction and a bent gain, of RMS 1; and white noise."""
    coloured = lfilter([1], [1, -np.exp(-1 / rng.uniform(3, 30))], rng.normal(size=len(q)))
    speed = dq / dq.std()
    cogging = np.sin(rng.integers(3, 12) * q + rng.uniform(0, 2 * np.pi))
    parts = [cogging, coloured / coloured.std(), np.tanh(10 * speed) * np.exp(-abs(speed)), torque**2 / 4]
    total = rng.uniform([0, 0, 0, -1], 1) @ np.array(parts)
    return total / total.std() + rng.normal(0, 0.3, len(q))
