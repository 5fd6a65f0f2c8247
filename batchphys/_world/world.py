"""`World` itself."""

from .bodies import WorldBodies
from .contact import WorldContact
from .derivatives import WorldDerivatives
from .events import WorldEvents
from .joints import WorldJoints
from .keeping import WorldKeeping
from .measuring import WorldMeasuring
from .models import WorldModels
from .rays import WorldRays
from .recording import WorldRecording
from .scenery import WorldScenery
from .stepping import WorldStepping


class World(
    WorldBodies,
    WorldStepping,
    WorldModels,
    WorldEvents,
    WorldContact,
    WorldJoints,
    WorldScenery,
    WorldRays,
    WorldDerivatives,
    WorldMeasuring,
    WorldRecording,
    WorldKeeping,
):
    """Any number of rigid bodies, stored as arrays and stepped together.

    Units are SI and radians, axes are right-handed, and Z is up.

    Parameters
    ----------
    fixed_dt : float
        The length of a step, in seconds.
    gravity : array_like, shape (3,)
        In m/s^2, world axes.
    method : {"euler", "verlet", "rk4", "adaptive"}, Euler, Verlet, RK4 or Adaptive
        "euler" is Bullet's first-order step. The others are of second, fourth and eighth order, the last with
        error control.
    interpolation : {"extrapolate", "latency"}
        The rule of `motion_states`.
    sleeping : bool or Sleep
        Whether, and when, slow bodies stop being stepped.
    collisions : bool or Collisions
        Whether, and how, bodies that have shapes collide with each other. Without it they meet only scenery.
    joint_substeps : int, optional
        How many parts the solver of joints cuts a step into: by default 4. More make joints stiffer, and take
        more time. With collisions, `Collisions` has that number instead.
    dtype : {"float64", "float32"}
    backend : {"auto", "numpy", "numba"}
        "auto" takes Numba if it is installed. If it is but cannot run, "auto" warns and takes NumPy.
    threads : int, optional
        The most threads that Numba may use. By default one per core, within the process's affinity, its
        container's CPU quota and `numba.set_num_threads`. NumPy ignores it.

    Examples
    --------
    >>> world = World()
    >>> balls = world.add(positions=[(0, 0, 10), (1, 0, 20)])
    >>> world.step(60)
    >>> world.linear_velocities[balls, 2].round(2)
    array([-9.81, -9.81])
    """

    __slots__ = ()

    def __repr__(self) -> str:
        simulation = self._simulation
        parts = [
            f"{len(self):,} {'body' if len(self) == 1 else 'bodies'} at {self.time:.6g} s",
            f"{simulation.integrator.name} at {1 / self.fixed_dt:.6g} Hz",
            f"{self.backend}, {self.dtype}",
        ]
        if simulation.collisions:
            parts.append("collisions")
        counts = {
            "asleep": self.asleep.sum(),
            "stopped": self.stopped.sum(),
            "failed": self.failed.sum(),
            "planes": len(simulation.planes),
            "terrains": len(simulation.terrains),
            "obstacles": len(simulation.obstacles),
        }
        parts += [f"{name}: {count:,}" for name, count in counts.items() if count]
        for title, names in (
            ("groups", self.groups),
            ("joints", self.joints),
            ("force models", self.force_models),
            ("mass models", self.mass_models),
            ("controllers", self.controllers),
            ("events", self.events),
        ):
            if names:
                parts.append(f"{title}: {', '.join(list(names)[:3])}{', ...' if len(names) > 3 else ''}")
        return f"<World: {'; '.join(parts)}>"
