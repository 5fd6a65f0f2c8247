"""Joints between bodies."""

from collections.abc import Mapping
from types import MappingProxyType

from .._joints.building import build
from .._joints.kinds import Joint
from .._storage import joint_changes
from .._storage.options import as_joint_substeps, require_fixed_steps
from .._storage.selection import Where
from .._support.interrupts import in_full
from .base import WorldBase, edit
from .joint import Joints
from .naming import new_name


class WorldJoints(WorldBase):
    """The part of `World` that joins bodies."""

    __slots__ = ()

    @edit("add joints")
    def add_joint(self, joint: Joint, *, name: str | None = None) -> Joints:
        """Add a batch of joints between bodies as they now stand, and wake those bodies.

        A joint goes when either of its bodies is removed. Anchors that start apart are drawn together, and
        that gives the bodies no speed.

        Parameters
        ----------
        joint : Cable, Rod, BallJoint, Hinge, Slider or Weld
        name : str, optional
            Its key in `joints`. By default that of its kind, such as "cable" and then "cable_2".

        Returns
        -------
        Joints
        """
        simulation = self._simulation
        if not isinstance(joint, Joint):
            raise TypeError(f"joint must be a Cable, Rod, BallJoint, Hinge, Slider or Weld; got {joint!r}")
        require_fixed_steps(simulation.method, "joints")
        name = new_name(name, joint._kind, simulation.joints.table.batches)
        joint_changes.add(simulation, build(simulation.bodies, joint, name))
        return Joints(simulation, name)

    @edit("remove joints")
    def remove_joint(self, joints: Joints | str, where: Where = None) -> None:
        """Remove joints, and wake their bodies.

        Parameters
        ----------
        joints : Joints or str
            A handle, or its name.
        where : index, optional
            A mask, a slice or places among those joints; the rest close up. By default the whole batch goes,
            with its name.
        """
        simulation = self._simulation
        handle = self.joints.get(joints) if isinstance(joints, str) else joints
        if not (isinstance(handle, Joints) and handle._is_in(simulation)):
            raise ValueError(f"joints must be one of this world's {tuple(self.joints)}; got {joints!r}")
        joint_changes.remove(simulation, handle.name, None if where is None else handle._places(where))

    @property
    def joints(self) -> Mapping[str, Joints]:
        """The handles of the batches of joints, by name."""
        simulation = self._simulation
        return MappingProxyType({name: Joints(simulation, name) for name in simulation.joints.table.batches})

    @property
    def joint_substeps(self) -> int:
        """How many parts the solver of joints cuts a step into. Without collisions, assign another."""
        return self._simulation.solver_options.substeps

    @joint_substeps.setter
    @edit("change joint_substeps")
    def joint_substeps(self, value: int | None) -> None:
        simulation = self._simulation
        substeps = as_joint_substeps(value, simulation.collisions)

        def write() -> None:
            simulation.joint_substeps = substeps
            simulation.changed()

        in_full(write)
