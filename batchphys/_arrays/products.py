"""The traced forms of products of vectors and matrices."""

import collections
import itertools
import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._formulas.algebra import Vector
from .._trace.ops import leaves, multiply_add
from .array import TracedArray, all_traced, broadcast, common_kind, common_selection, form_of, objects
from .refusals import USE_STATE, UntraceableError, mixes_rows, unknown


def on_components(
    formula: Callable[..., Any], arrays: Sequence[TracedArray], cores: Sequence[int], item: tuple[int, ...]
) -> Any:
    """Apply a formula to the last `cores` axes of each array, flattened, and broadcast over the others."""
    result = broadcast(arrays, cores)
    shape, dtype = result.items.shape, result.precision
    operands = []
    for array, core in zip(arrays, cores, strict=True):
        flat = array.numbers(dtype).reshape(*array.items.shape[: array.ndim - core], -1)
        operands.append(np.broadcast_to(flat, (*shape, flat.shape[-1])))
    values = [
        x for index in np.ndindex(shape) for x in leaves(formula(*(Vector(x[index]) for x in operands)))
    ]
    items = objects([result.scribe.number(value, dtype) for value in values], shape + item)
    return TracedArray(result.scribe, items, result.axis, "f", result.selection)


@form_of(np.cross, np.linalg.cross)
def _cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None) -> Any:
    *axes, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    pair: list[Any] = [np.moveaxis(x, k, -1) for x, k in zip(all_traced([a, b]), axes, strict=True)]
    if any(x.stand_in_shape[-1] != 3 for x in pair):
        raise ValueError(f"np.cross needs vectors of three components; got {pair[0]!r} and {pair[1]!r}")

    def cross(u: Vector, v: Vector) -> tuple[Any, ...]:
        # Not fused, so that a vector crossed with itself is exactly zero, as in NumPy.
        return tuple(u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1)))

    return np.moveaxis(on_components(cross, pair, [1, 1], (3,)), -1, axisc)


@form_of(np.einsum)
def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> TracedArray:
    if not isinstance(subscripts, str):
        raise unknown("np.einsum with lists in place of a string")
    arrays = all_traced(operands)
    inputs, output = _spelled_out(subscripts, [array.ndim for array in arrays])
    of_bodies = {
        word[array.axis] for word, array in zip(inputs, arrays, strict=True) if array.axis is not None
    }
    if len(of_bodies) > 1 or not of_bodies.issubset(output):
        raise mixes_rows(f"this product of {' and '.join(map(repr, arrays))}")
    sizes = dict.fromkeys(of_bodies, 1)
    for word, array in zip(inputs, arrays, strict=True):
        for letter, size in zip(word, array.items.shape, strict=True):
            if letter in of_bodies and size != 1:
                raise UntraceableError(f"an axis of length {size} lies along the bodies. {USE_STATE}")
            if 1 not in (size, sizes.setdefault(letter, size)) and size != sizes[letter]:
                raise ValueError(f"the shapes of {' and '.join(map(repr, arrays))} do not fit this product")
            sizes[letter] = size if size != 1 else sizes[letter]
    axis = next(map(output.index, of_bodies), None)
    shape = tuple(sizes[letter] for letter in output)
    result = TracedArray(arrays[0].scribe, np.empty(shape, object), axis, common_kind(arrays))
    result.selection = common_selection(arrays)
    factors = [
        (word, np.broadcast_to(array.numbers(result.precision), [sizes[letter] for letter in word]))
        for word, array in zip(inputs, arrays, strict=True)
    ]
    summed = [letter for letter in sizes if letter not in output]
    for index in np.ndindex(shape):
        total: Any = 0.0
        for inner in itertools.product(*(range(sizes[letter]) for letter in summed)):
            at = dict(zip((*output, *summed), index + inner, strict=True))
            *rest, last = (items[tuple(at[letter] for letter in word)] for word, items in factors)
            product = 1.0
            for factor in rest:
                product = product * factor
            total = multiply_add(product, last, total)
        result.items[index] = result.scribe.number(total, result.precision)
    result = result.astype(bool) if result.kind == "b" else result
    result.items.flags.writeable = len(arrays) > 1 or bool(
        summed
    )  # NumPy gives a view here, and this is none
    return result


def _spelled_out(subscripts: str, dimensions: list[int]) -> tuple[list[str], str]:
    """Return a letter for every axis of each operand, and of the result."""
    np.einsum(subscripts, *(np.ones((1,) * ndim) for ndim in dimensions))  # for NumPy's own errors
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    hidden = [
        ndim - len(word.replace("...", "")) for word, ndim in zip(left.split(","), dimensions, strict=True)
    ]
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)[: max(hidden)]
    inputs = [
        word.replace("...", spare[len(spare) - n :]) for word, n in zip(left.split(","), hidden, strict=True)
    ]
    once = sorted(letter for letter, n in collections.Counter(left).items() if n == 1 and letter.isalpha())
    return inputs, (right if arrow else "..." + "".join(once)).replace("...", spare)


def _contracted(subscripts: str, a: TracedArray, b: TracedArray, axes: tuple[int, int]) -> TracedArray:
    """Unlike `einsum`, a matrix product does not stretch an axis of length 1 that it sums over."""
    result = _einsum(subscripts, a, b)
    if a.items.shape[axes[0]] != b.items.shape[axes[1]]:
        raise ValueError(f"the shapes of {a!r} and {b!r} do not fit this product")
    return result


@form_of(np.matmul, np.linalg.matmul)
def _matmul(*operands: Any) -> TracedArray:
    a, b = all_traced(operands)
    row, column = "i" * (a.ndim > 1), "k" * (b.ndim > 1)
    return _contracted(f"...{row}j,...j{column}->...{row}{column}", a, b, (-1, -1 - len(column)))


@form_of(np.dot)
def _dot(*operands: Any) -> Any:
    a, b = all_traced(operands)
    if b.ndim > 2 and a.ndim > 1:
        raise unknown("np.dot of two stacks of matrices")
    return _matmul(a, b) if a.ndim and b.ndim else a * b


@form_of(np.vecdot, np.linalg.vecdot)
def _vecdot(a: Any, b: Any, axis: int = -1) -> TracedArray:
    a, b = (np.moveaxis(x, axis, -1) for x in all_traced([a, b]))
    return _contracted("...i,...i->...", a, b, (-1, -1))


@form_of(*([np.matvec] if hasattr(np, "matvec") else []))
def _matvec(*operands: Any) -> TracedArray:
    a, b = all_traced(operands)
    return _contracted("...ij,...j->...i", a, b, (-1, -1))


@form_of(np.outer)
def _outer(*operands: Any) -> Any:
    a, b = all_traced(operands)
    return a.ravel()[:, None] * b.ravel()
