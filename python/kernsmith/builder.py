"""Builds a module from Python, construct by construct."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Literal, NoReturn, TypeAlias, TypeVar

import numpy as np

from . import _core
from .errors import ArgumentError

T = TypeVar("T")

#: A number is an open value. A string is a name, such as "N", "f32" or "global_idx.x".
Operand: TypeAlias = "Expr | bool | np.bool_ | int | float | str"


def _binary(op: str, reflected: bool = False) -> Callable[[Expr, Operand], Expr]:
    def method(self: Expr, other: Operand) -> Expr:
        return self._builder.binary(other, op, self) if reflected else self._builder.binary(self, op, other)

    return method


def _in_place(op: str) -> Callable[[Expr, Operand], Expr]:
    def method(self: Expr, other: Operand) -> Expr:
        if not self._is_place:
            return self._builder.binary(self, op, other)
        self._builder.assign(self, other, op + "=")
        self._is_updated = True
        return self

    return method


class Expr:
    """An expression of one Builder. Like text, it runs at each place where it is used: `Builder.let` keeps a value.

    Operators mean what they do in the language, so `/` on integers truncates.
    """

    def __init__(self, builder: Builder, node: _core.Node, is_place: bool = False) -> None:
        self._builder = builder
        self._node = node
        self._is_place = is_place
        self._is_updated = False

    __add__, __radd__, __iadd__ = _binary("+"), _binary("+", True), _in_place("+")
    __sub__, __rsub__, __isub__ = _binary("-"), _binary("-", True), _in_place("-")
    __mul__, __rmul__, __imul__ = _binary("*"), _binary("*", True), _in_place("*")
    __truediv__, __rtruediv__, __itruediv__ = _binary("/"), _binary("/", True), _in_place("/")
    __mod__, __rmod__, __imod__ = _binary("%"), _binary("%", True), _in_place("%")
    __and__, __rand__, __iand__ = _binary("&"), _binary("&", True), _in_place("&")
    __or__, __ror__, __ior__ = _binary("|"), _binary("|", True), _in_place("|")
    __xor__, __rxor__, __ixor__ = _binary("^"), _binary("^", True), _in_place("^")
    __lshift__, __rlshift__, __ilshift__ = _binary("<<"), _binary("<<", True), _in_place("<<")
    __rshift__, __rrshift__, __irshift__ = _binary(">>"), _binary(">>", True), _in_place(">>")
    __lt__, __le__, __gt__, __ge__ = _binary("<"), _binary("<="), _binary(">"), _binary(">=")
    __eq__, __ne__ = _binary("=="), _binary("!=")  # type: ignore[assignment]
    __array_ufunc__ = None  # So that a NumPy scalar on the left leaves the operator to us.

    def __neg__(self) -> Expr:
        return self._builder.unary("-", self)

    def __invert__(self) -> Expr:
        return self._builder.unary("~", self)

    def __getitem__(self, indices: Operand | tuple[Operand, ...]) -> Expr:
        return _Element(self, indices)

    def __setitem__(self, indices: Operand | tuple[Operand, ...], value: Operand) -> None:
        # Python follows `x[i] += 1`, which has done the work, with `x[i] = <its result>`.
        if isinstance(value, _Element) and value._is_updated and value._written_as is indices:
            value._is_updated = False
        else:
            self._builder.assign(self[indices], value)

    def __bool__(self) -> NoReturn:
        raise ArgumentError("a kernel's value is not known yet: use Builder.if_, or Builder.binary with '&&' or '||'")

    def __iter__(self) -> NoReturn:
        raise ArgumentError("a kernel's array cannot be iterated from Python: use Builder.for_")


class _Element(Expr):
    def __init__(self, array: Expr, indices: Operand | tuple[Operand, ...]) -> None:
        builder = array._builder
        nodes = builder._nodes(indices if isinstance(indices, tuple) else [indices])
        super().__init__(builder, builder._raw.index(array._node, nodes), is_place=True)
        self._written_as = indices


class Builder:
    """Makes a Module. Misuse raises ArgumentError; faults of the kernel itself are found when it is compiled."""

    def __init__(self) -> None:
        self._raw = _core.RawBuilder()

    def finish(self) -> _core.Module:
        return self._raw.finish()

    def at(self, file: str, line: int, column: int = 0) -> None:
        """Gives all that is built from now on a place in the front end's own source."""
        self._raw.at(file, line, column)

    def add_source(self, file: str, text: str) -> None:
        """The text of such a source, so that messages can show its lines."""
        self._raw.add_source(file, text)

    # Expressions.

    def value(self, operand: Operand) -> Expr:
        return operand if isinstance(operand, Expr) else Expr(self, self._node(operand))

    def call(self, function: str, *arguments: Operand) -> Expr:
        """A builtin, a function of the module, or a conversion such as "f32"."""
        return Expr(self, self._raw.call(function, self._nodes(arguments)))

    def unary(self, op: str, operand: Operand) -> Expr:
        return Expr(self, self._raw.unary(op, self._node(operand)))

    def binary(self, left: Operand, op: str, right: Operand) -> Expr:
        return Expr(self, self._raw.binary(self._node(left), op, self._node(right)))

    def choose(self, condition: Operand, if_true: Operand, if_false: Operand) -> Expr:
        """The language's `c ? a : b`."""
        return Expr(self, self._raw.conditional(*self._nodes([condition, if_true, if_false])))

    # Declarations.

    def constant(self, name: str, value: Operand, type: Operand | None = None) -> Expr:
        return Expr(self, self._raw.constant(name, self._node(value), self._optional(type)))

    def alias(self, name: str, type: Operand) -> Expr:
        return Expr(self, self._raw.alias(name, self._node(type)))

    def kernel(self, name: str) -> AbstractContextManager[None]:
        """In its `with`, give the parameters and attributes, and then the statements."""
        self._raw.begin_kernel(name)
        return self._body(None)

    def function(self, name: str, result: Operand | None = None) -> AbstractContextManager[None]:
        self._raw.begin_function(name)
        if result is not None:
            self._raw.result(self._node(result))
        return self._body(None)

    def extern(self, name: str, parameters: Sequence[Operand], result: Operand | None = None) -> None:
        """A function, with parameters of those types, whose definition `Module.kernel` links."""
        self._raw.begin_extern(name)
        for number, type in enumerate(parameters):
            self.scalar(f"p{number}", type)
        if result is not None:
            self._raw.result(self._node(result))
        self._raw.end()

    def scalar(self, name: str, type: Operand) -> Expr:
        return Expr(self, self._raw.parameter(name, self._node(type)))

    def buffer(self, name: str, access: Literal["in", "out", "inout"], element: Operand, *dims: Operand) -> Expr:
        """A dim that is a new name binds that size as an i32; `wide_size` binds it as an i64."""
        return Expr(self, self._raw.buffer(name, access, self._node(element), self._nodes(dims)))

    def wide_size(self, name: str) -> Expr:
        return Expr(self, self._raw.wide_size(name))

    def attribute(self, name: Literal["block", "threads", "grid", "fast", "unchecked"], *counts: Operand) -> None:
        self._raw.attribute(name, self._nodes(counts))

    # Statements.

    def let(self, name: str, value: Operand, type: Operand | None = None) -> Expr:
        return Expr(self, self._raw.let(name, self._node(value), self._optional(type)))

    def var(self, name: str, value: Operand, type: Operand | None = None) -> Expr:
        """Change it with `+=` and its like, or with `assign`."""
        return Expr(self, self._raw.var(name, self._node(value), self._optional(type)), is_place=True)

    def private_array(self, name: str, element: Operand, *dims: Operand) -> Expr:
        return Expr(self, self._raw.private_array(name, self._node(element), self._nodes(dims)))

    def shared_array(self, name: str, element: Operand, *dims: Operand) -> Expr:
        return Expr(self, self._raw.shared_array(name, self._node(element), self._nodes(dims)))

    def assign(self, place: Expr | str, value: Operand, op: str = "=") -> None:
        self._raw.assign(self._node(place), op, self._node(value))

    def do(self, function: str, *arguments: Operand) -> None:
        """A call as a statement: `do("barrier")`."""
        self._raw.evaluate(self.call(function, *arguments)._node)

    def print(self, format: str, *values: Operand) -> None:
        self.do("print", Expr(self, self._raw.text(format)), *values)

    def if_(self, condition: Operand) -> AbstractContextManager[None]:
        self._raw.begin_if(self._node(condition))
        return self._body(None)

    def else_(self) -> None:
        """Inside the `with` of an `if_`: what follows is its other body."""
        self._raw.begin_else()

    def while_(self, condition: Operand) -> AbstractContextManager[None]:
        self._raw.begin_while(self._node(condition))
        return self._body(None)

    def for_(
        self, name: str, first: Operand, limit: Operand, step: Operand | None = None
    ) -> AbstractContextManager[Expr]:
        """Its `with` gives the counter."""
        counter = self._raw.begin_for(name, self._node(first), self._node(limit), self._optional(step), False)
        return self._body(Expr(self, counter))

    def break_(self) -> None:
        self._raw.break_loop()

    def continue_(self) -> None:
        self._raw.continue_loop()

    def return_(self, value: Operand | None = None) -> None:
        self._raw.return_from(self._optional(value))

    @contextmanager
    def _body(self, given: T) -> Iterator[T]:
        yield given
        self._raw.end()

    def _node(self, operand: Operand) -> _core.Node:
        if isinstance(operand, Expr):
            return operand._node
        if isinstance(operand, str):
            name, dot, member = operand.partition(".")
            return self._raw.member(name, member) if dot else self._raw.name(name)
        if isinstance(operand, bool | np.bool_):
            return self._raw.boolean(bool(operand))
        if isinstance(operand, numbers.Integral):
            return self._integer(operator.index(operand))
        if isinstance(operand, numbers.Real):
            return self._raw.real(float(operand))
        raise ArgumentError(f"a {type(operand).__name__} cannot be part of a kernel")

    def _integer(self, value: int) -> _core.Node:
        """Open arithmetic is exact, so it gives the values that the raw builder's 64 bits cannot."""
        if value.bit_length() < 64:
            return self._raw.integer(value)
        high, low = divmod(value, 1 << 32)
        return (self.value(high) * (1 << 32) + low)._node

    def _nodes(self, operands: Sequence[Operand]) -> list[_core.Node]:
        return [self._node(operand) for operand in operands]

    def _optional(self, operand: Operand | None) -> _core.Node:
        return _core.Node() if operand is None else self._node(operand)
