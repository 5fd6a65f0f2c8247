"""One scene with every kind of joint, so that the tests of edits and of files share its kernels."""

import numpy as np

import batchphys as bp

RIGS = 3
KINDS = {
    "slings": bp.Cable,
    "struts": bp.Rod,
    "pivots": bp.BallJoint,
    "motors": bp.Hinge,
    "rails": bp.Slider,
    "fuses": bp.Weld,
}


def rigs(backend="numpy", **options):
    """Three rigs, whose rows are interleaved, and two loose balls on the plane.

    Each has a wheel on a motor, with a bob on a cable and a weight on a weld; a cart on a rail, with a ball
    on a ball joint; and two sleds, joined by a rod, that lie on the plane. The middle weld soon breaks.
    """
    world = bp.World(backend=backend, sleeping=bp.Sleep(0.05, 0.05, 0.04), **options)
    world.add_plane()
    places = np.outer(np.arange(RIGS), (0, 3, 0))

    def add(name, position, **fields):
        environments = {"environments": np.arange(RIGS)} if world.collisions else {}
        fields |= {"shape": bp.Sphere(0.25), "positions": places + position}
        return world.add(name=name, **fields, **environments)

    wheels, bobs, weights = add("wheels", (0, 0, 5)), add("bobs", (1, 0, 4)), add("weights", (0, 1, 5))
    carts, balls = add("carts", (3, 0, 5)), add("balls", (4, 0, 5), masses=(1, 2, 3))
    sleds = add("sleds", (6, 0, 0.25), linear_velocities=[(0, 0, 0), (1, 0, 0), (0, 2, 0)])
    trailers = add("trailers", (7, 0, 0.25))
    loose = {"positions": [(9, 0, 0.25), (9, 3, 0.25)], "linear_velocities": [(0, 0, 0), (1, 0, 0)]}
    loose |= {"environments": (0, 2)} if world.collisions else {}
    world.add(name="loose", shape=bp.Sphere(0.25), **loose)
    # Their order is not that of the rows, so a merge has to remember it.
    world.add_joint(bp.Cable(bobs.rows[[2, 0, 1]], wheels.rows[[2, 0, 1]]), name="slings")
    world.add_joint(bp.Rod(sleds.rows[::-1], trailers.rows[::-1], collide=True), name="struts")
    world.add_joint(bp.BallJoint(balls, carts, second_offsets=(0, 0, 0)), name="pivots")
    world.add_joint(bp.Hinge(wheels, axis=(0, 1, 0), target_speed=(40, 41, 42)), name="motors")
    world.add_joint(bp.Slider(carts, axis=(1, 0, 1), limits=(-0.02, 1)), name="rails")
    world.add_joint(bp.Weld(weights, wheels, break_force=(np.inf, 1, np.inf)), name="fuses")
    return world


def readings_of(world):
    """All that the handles show, by batch."""
    names = "kind", "first", "second", "anchors", "forces", "torques", "broken"
    names += "lengths", "angles", "travels", "rates"
    return [(key, {x: getattr(joints, x, None) for x in names}) for key, joints in world.joints.items()]
