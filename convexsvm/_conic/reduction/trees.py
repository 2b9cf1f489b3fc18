"""Walking through CVXPY's expression trees, and copying them with some nodes replaced."""

from collections.abc import Callable, Iterator
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.binary_operators import DivExpression, multiply
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.expressions.leaf import Leaf

from convexsvm._base.arrays import dense


def nodes(*roots: Any) -> Iterator[Any]:
    """Every node of these objectives, constraints or expressions, once each, from left to right."""
    seen, waiting = set(), list(reversed(roots))
    while waiting:
        node = waiting.pop()
        if isinstance(node, list):
            waiting += reversed(node)
        elif id(node) not in seen:
            seen.add(id(node))
            yield node
            waiting += reversed(node.args)
            if is_perspective(node):
                waiting.append(node.f)
            elif isinstance(node, SuppFuncAtom):
                waiting += node._parent.constraints


def is_opaque(node: Any) -> bool:
    """Whether it holds a model of its own, which CVXPY reduces and evaluates out of our sight."""
    if isinstance(node, SuppFuncAtom) or is_perspective(node):
        return True
    return isinstance(node, cp.Expression) and not isinstance(node, Atom | Leaf)


def contains(root: Any, wanted: Any) -> bool:
    return any(node is wanted for node in nodes(root))


def substituted(root: Any, replace: Callable[[Any], Any]) -> Any:
    """`root` with `replace(node)` in place of each outermost node for which that is not None.

    A branch in which nothing is replaced stays the same object.
    """
    done: dict[int, Any] = {}

    def visit(node: Any) -> Any:
        if id(node) not in done:
            new = replace(node)
            if new is None:
                new = node if is_opaque(node) else with_args(node, list(map(visit, node.args)))
            done[id(node)] = new
        return done[id(node)]

    return visit(root)


def with_args(node: Any, args: list[Any]) -> Any:
    if all(new is old for new, old in zip(args, node.args, strict=True)):
        return node
    return copied(node, args)


def copied(node: Any, args: list[Any]) -> Any:
    copy = node.copy(args)
    for name in ("p", "original_p"):  # CVXPY 1.7's copy keeps only the rounded exponent
        if hasattr(node, name):
            setattr(copy, name, getattr(node, name))
    return copy


def as_multiple(node: Any) -> tuple[float, Any]:
    """A number, and what the node is that multiple of, in any shape."""
    weight, rest = None, node.args[0] if node.args else None
    if isinstance(node, NegExpression | cp.reshape):
        weight = -1.0 if isinstance(node, NegExpression) else 1.0
    elif isinstance(node, DivExpression) and (divisor := uniform_value(node.args[1])):
        weight = 1 / divisor
    elif isinstance(node, multiply):
        constant, rest = node.args if node.args[0].is_constant() else node.args[::-1]
        weight = uniform_value(constant)
    if weight is None or rest is None or rest.size != node.size:
        return 1.0, node
    further, rest = as_multiple(rest)
    return weight * further, rest


def uniform_value(node: Any) -> float | None:
    """The value of a constant whose entries are all the same."""
    if not node.is_constant() or node.value is None:
        return None
    values = np.unique(dense(node.value))
    return float(values[0]) if len(values) == 1 else None


def is_perspective(node: Any) -> bool:
    return hasattr(node, "f_recession")  # the name of its class varies with the version of CVXPY
