"""MuJoCo, PyBullet and Newton as peers, each at the fastest setting found for free bodies."""

from typing import ClassVar

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from .peer import Peer
from .scenes import DT, GRAVITY, STATE_FIELDS


class MujocoEuler(Peer):
    """Free joints, with every stage that they do not need switched off."""

    name = "MuJoCo, Euler"
    integrator = "mjINT_EULER"
    # Smaller models pay more for each call, and larger ones take much longer to compile.
    bodies_per_model = 500
    unused_stages = (
        "CONTACT",
        "CONSTRAINT",
        "ISLAND",
        "SENSOR",
        "ACTUATION",
        "SPRING",
        "DAMPER",
        "EULERDAMP",
    )
    euler_options: ClassVar = {"gyroscopic": "explicit"}

    def __init__(self, bodies, dt=DT):
        self._mujoco = pytest.importorskip("mujoco", minversion="4.2")
        positions, quaternions, velocities, spins = (bodies[field] for field in STATE_FIELDS)
        # MuJoCo puts the scalar first, and keeps the spin in body axes.
        self._qpos = np.hstack([positions, np.roll(quaternions, 1, axis=1)])
        self._qvel = np.hstack([velocities, Rotation.from_quat(quaternions).inv().apply(spins)])
        self._parts = []
        for start in range(0, len(positions), self.bodies_per_model):
            rows = slice(start, start + self.bodies_per_model)
            model = self._compile(bodies["masses"][rows], bodies["inertias"][rows], dt)
            self._parts.append((model, self._mujoco.MjData(model), rows))
        self.reset()

    def _compile(self, masses, inertias, dt):
        spec = self._mujoco.MjSpec()
        for mass, inertia in zip(masses, inertias, strict=True):
            body = spec.worldbody.add_body(mass=mass, inertia=inertia, ipos=(0, 0, 0), explicitinertial=True)
            body.add_freejoint()
        model = spec.compile()
        model.opt.timestep, model.opt.gravity = dt, GRAVITY
        model.opt.integrator = getattr(self._mujoco.mjtIntegrator, self.integrator)
        for stage in self.unused_stages:
            model.opt.disableflags |= int(getattr(self._mujoco.mjtDisableBit, f"mjDSBL_{stage}"))
        return model

    def reset(self):
        for _, data, rows in self._parts:
            data.qpos, data.qvel = self._qpos[rows].ravel(), self._qvel[rows].ravel()

    def step(self, steps=1):
        for model, data, _ in self._parts:
            self._mujoco.mj_step(model, data, steps)

    def poses(self):
        qpos = np.concatenate([data.qpos for _, data, _ in self._parts]).reshape(-1, 7)
        return qpos[:, :3], np.roll(qpos[:, 3:], -1, axis=1)


class MujocoRk4(MujocoEuler):
    name = "MuJoCo, RK4"
    integrator = "mjINT_RK4"
    tolerance = 1e-7  # both are fourth order, but not the same arithmetic
    method = "rk4"
    euler_options: ClassVar = {}


class PyBullet(Peer):
    """Plain rigid bodies, which are faster than its default multibodies, with no collision shapes."""

    name = "PyBullet"

    def __init__(self, bodies, dt=DT):
        pybullet = pytest.importorskip("pybullet")
        self._client = pytest.importorskip("pybullet_utils.bullet_client").BulletClient(pybullet.DIRECT)
        self._client.setGravity(*GRAVITY)
        self._client.setTimeStep(dt)
        self._ids = []
        columns = (bodies[field].tolist() for field in (*STATE_FIELDS, "masses", "inertias"))
        for position, quaternion, velocity, spin, mass, inertia in zip(*columns, strict=True):
            # Made in place: bodies made at one point and then moved leave a broadphase pair for every two.
            body = self._client.createMultiBody(
                mass, basePosition=position, baseOrientation=quaternion, useMaximalCoordinates=True
            )
            self._client.changeDynamics(
                body, -1, mass=mass, localInertiaDiagonal=inertia, linearDamping=0, angularDamping=0
            )
            self._client.resetBaseVelocity(body, velocity, spin)
            self._ids.append(body)

    def step(self):
        self._client.stepSimulation()

    def poses(self):
        poses = map(self._client.getBasePositionAndOrientation, self._ids)
        return [np.array(column) for column in zip(*poses, strict=True)]


class Newton(Peer):
    """The semi-implicit solver on the CPU: no joints, in place, replayed from a captured graph."""

    name = "Newton, semi-implicit"
    dtype = "float32"
    euler_options: ClassVar = {"gyroscopic": "explicit", "rotation": "derivative"}

    def __init__(self, bodies, dt=DT):
        newton = pytest.importorskip("newton")
        self._warp = warp = pytest.importorskip("warp")
        warp.set_device("cpu")
        builder = newton.ModelBuilder()
        for mass, inertia in zip(bodies["masses"], bodies["inertias"], strict=True):
            builder.add_link(mass=mass, inertia=warp.mat33(np.diag(inertia)))
        model = builder.finalize()
        model.set_gravity(GRAVITY)
        # The graph points into the solver's buffers, so they must live as long as it does.
        self._solver = newton.solvers.SolverSemiImplicit(model, angular_damping=0.0)
        self._bodies, self._state, self._control = bodies, model.state(), model.control()
        with warp.ScopedCapture() as capture:
            self._solver.step(self._state, self._state, self._control, None, dt)
        self._graph = capture.graph
        self.reset()

    def reset(self):
        columns = [self._bodies[field] for field in STATE_FIELDS]
        self._state.body_q.numpy()[:] = np.hstack(columns[:2])
        self._state.body_qd.numpy()[:] = np.hstack(columns[2:])

    def step(self):
        self._warp.capture_launch(self._graph)

    def poses(self):
        return np.hsplit(self._state.body_q.numpy(), [3])
