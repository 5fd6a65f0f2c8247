"""Vectors that wait at a gathered branch, and the packed vector in which their lanes take it."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from .._trace.nodes import Node
from .gathering import Gathering
from .lanes import I32, I64, Lanes, each_lane, splat
from .vector_frame import Frame

# Moving a lane there and back costs about a third of what contact does. So a frame takes the branch in place
# if more than this share of its lanes need it.
_MOST_MOVED = 0.75


class Queue:
    """Decides which vector goes next: one whose lanes have all taken the branch, or else a new one.

    Waiting vectors have their frames in a ring. Each has a lane in the packed vector, which runs as soon as
    it is full. So a ring with a place for each of those lanes always has one for the vector at work.
    """

    def __init__(
        self,
        builder: ir.IRBuilder,
        plan: Gathering,
        frame: Frame,
        lanes: int,
        take_branch: Callable[[Any, Any, Any], object],
    ) -> None:
        """`take_branch` calls a `GatheredBranch` with its first three arguments."""
        self._builder, self._frame, self._lanes, self._take_branch = builder, frame, lanes, take_branch
        self._branch, self._inputs, self._parts = plan.path[-1], plan.inputs, lanes // frame.lanes
        self._ring, self._packed = frame.allocate(builder, frame.lanes * self._parts), frame.allocate(builder)
        # For each waiting vector its first body. For each packed lane its body, and its lane in the ring.
        self._firsts, self._bodies, self._homes = (
            cgutils.alloca_once(builder, I64, frame.lanes) for _ in range(3)
        )
        # The vectors that have been saved, served and resumed; the packed lanes; and the next new body.
        self._saved, self._served, self._resumed, self._filled, self._next = (
            cgutils.alloca_once_value(builder, I64(0)) for _ in range(5)
        )
        self._resuming = cgutils.alloca_once_value(builder, cgutils.false_bit)

    @contextlib.contextmanager
    def turns(self, start: Any, stop: Any) -> Iterator[Any]:
        """Emit the loop, whose body is the context. It gets the first body of the vector."""
        builder, load = self._builder, self._builder.load
        self._stop, self._choose, self._body = stop, *(builder.append_basic_block() for _ in range(2))
        with builder.goto_block(self._body):
            self._first, self._place = builder.phi(I64), builder.phi(I64)
        builder.store(start, self._next)
        builder.branch(self._choose)
        builder.position_at_end(self._choose)
        with builder.if_then(builder.icmp_signed("<", load(self._resumed), load(self._served))):
            place = self._in_ring(self._advance(self._resumed))
            self._enter(load(builder.gep(self._firsts, [place])), place)
        with builder.if_then(builder.icmp_signed("<", load(self._next), stop), likely=True):
            self._enter(self._advance(self._next, self._lanes), None)
        with builder.if_then(builder.icmp_signed(">", load(self._filled), I64(0))):
            self._fill_up()
            self._serve(load(self._saved))
            builder.branch(self._choose)
        done = builder.block
        builder.position_at_end(self._body)
        yield self._first
        builder.branch(self._choose)
        builder.position_at_end(done)

    def is_resuming(self) -> Any:
        """Return one LLVM bit: whether this vector is on its way back to the branch."""
        return self._builder.load(self._resuming)

    def restore(self, node: Node) -> Lanes:
        """Return a value of such a vector."""
        return self._frame.load(self._builder, self._frames_at(self._place), node, self._parts)

    def arrive(self) -> None:
        """Say that it is back."""
        self._builder.store(cgutils.false_bit, self._resuming)

    def suspend(self, values: Mapping[Node, Lanes]) -> None:
        """Save a vector in which some lane needs the branch, and leave the body of the loop."""
        builder, saved = self._builder, self._builder.load(self._saved)
        place = self._in_ring(saved)
        frames = self._frames_at(place)
        for node in self._frame.nodes:
            self._frame.store(frames, node, values[node], self._parts)
        left = self._serve_in_place(frames, values[self._branch].bits())
        with builder.if_then(builder.icmp_unsigned("==", left, I64(0))):
            self._enter(self._first, place)
        builder.store(self._first, builder.gep(self._firsts, [place]))
        with each_lane(builder, left) as (lane, is_last):
            filled, home = (
                self._advance(self._filled),
                builder.add(builder.mul(place, I64(self._lanes)), lane),
            )
            self._frame.move(builder, self._inputs, self._lane_at(home), (self._packed, filled))
            builder.store(builder.add(self._first, lane), builder.gep(self._bodies, [filled]))
            builder.store(home, builder.gep(self._homes, [filled]))
            with builder.if_then(builder.icmp_signed("==", filled, I64(self._frame.lanes - 1))):
                self._serve(builder.add(saved, builder.zext(is_last, I64)))
        self._advance(self._saved)
        builder.branch(self._choose)

    def _serve_in_place(self, frames: Any, bits: Any) -> Any:
        """Run the frames that would gain nothing by packing. Return the lanes that are left."""
        builder, lanes = self._builder, self._frame.lanes
        is_last = builder.icmp_signed(">=", builder.load(self._next), self._stop)
        alone = builder.and_(is_last, builder.icmp_signed("==", builder.load(self._filled), I64(0)))
        most_moved, left = builder.select(alone, I64(0), I64(int(_MOST_MOVED * lanes))), bits
        for part in range(self._parts):
            own = builder.and_(bits, I64((2**lanes - 1) << part * lanes))
            stays = builder.icmp_signed(">", builder.ctpop(own), most_moved)
            with builder.if_then(stays):
                frame, first = (
                    self._frame.at(builder, frames, I64(part)),
                    builder.add(self._first, I64(part * lanes)),
                )
                self._take_branch(frame, first, ir.Constant(self._bodies.type, None))
            left = builder.select(stays, builder.xor(left, own), left)
        return left

    def _fill_up(self) -> None:
        """Make the spare lanes idle twins of the first. Stray subnormal numbers there would be slow."""
        builder, packed = self._builder, self._packed
        with cgutils.for_range(builder, I64(self._frame.lanes), builder.load(self._filled)) as loop:
            self._frame.move(builder, self._inputs, (packed, I64(0)), (packed, loop.index))
            builder.store(builder.load(self._bodies), builder.gep(self._bodies, [loop.index]))

    def _serve(self, served: Any) -> None:
        """Run the packed vector and hand out its results, which brings the served vectors to this number."""
        builder, lanes, filled = self._builder, self._frame.lanes, self._builder.load(self._filled)
        numbers = ir.Constant(ir.VectorType(I32, lanes), list(range(lanes)))
        in_use = builder.icmp_signed("<", numbers, splat(builder, builder.trunc(filled, I32), lanes))
        self._frame.store(self._packed, self._branch, Lanes(builder, in_use))
        self._take_branch(self._packed, I64(0), self._bodies)
        with cgutils.for_range(builder, filled) as loop:
            home = self._lane_at(builder.load(builder.gep(self._homes, [loop.index])))
            self._frame.move(builder, self._branch.outputs, (self._packed, loop.index), home)
        builder.store(I64(0), self._filled)
        builder.store(served, self._served)

    def _enter(self, first: Any, place: Any) -> None:
        """Go to the body of the loop: with a new vector, or with the one at a place in the ring."""
        builder = self._builder
        if place is not None:
            builder.store(cgutils.true_bit, self._resuming)
        self._first.add_incoming(first, builder.block)
        self._place.add_incoming(I64(0) if place is None else place, builder.block)
        builder.branch(self._body)

    def _advance(self, counter: Any, by: int = 1) -> Any:
        """Add to a counter, and return what it was."""
        before = self._builder.load(counter)
        self._builder.store(self._builder.add(before, I64(by)), counter)
        return before

    def _in_ring(self, number: Any) -> Any:
        return self._builder.urem(number, I64(self._frame.lanes))

    def _frames_at(self, place: Any) -> Any:
        return self._frame.at(self._builder, self._ring, self._builder.mul(place, I64(self._parts)))

    def _lane_at(self, home: Any) -> tuple[Any, Any]:
        """Return the frame and the lane in it, for a lane that is counted through the whole ring."""
        builder, lanes = self._builder, I64(self._frame.lanes)
        return self._frame.at(builder, self._ring, builder.udiv(home, lanes)), builder.urem(home, lanes)
