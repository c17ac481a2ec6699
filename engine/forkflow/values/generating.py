"""Writes the functions of a plan. Only field names that are identifiers get into their source."""

from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from itertools import count
from typing import Any
from uuid import UUID

from forkflow.values.models import Model
from forkflow.values.shapes import Shape
from forkflow.values.tags import SCALARS, UNSET


class Inexact(Exception):
    """The value isn't exactly its annotation."""


def _inexact() -> Any:
    raise Inexact


class _Writer:
    """Writes functions of `(value, walk, depth)`: one for each record, and an expression for everything else."""

    def __init__(self) -> None:
        self._scope: dict[str, Any] = {
            "inexact": _inexact,
            "UTC": UTC,
            "new": object.__new__,
            "isfinite": Decimal.is_finite,
        }
        self._numbers = count()
        self._functions: dict[Shape, str] = {}

    def function(self, shape: Shape) -> Callable[[Any, Any, int], Any]:
        function: Callable[[Any, Any, int], Any] = self._scope[self.define(shape)]
        return function

    def define(self, shape: Shape) -> str:
        if shape not in self._functions:
            name = self._functions[shape] = self.variable()
            lines = self.record(shape) if shape.kind == "record" else [f"return {self.expression(shape, 'value', 0)}"]
            source = "\n    ".join([f"def {name}(value, walk, depth):", *lines])
            exec(compile(source, "<forkflow plan>", "exec"), self._scope)
        return self._functions[shape]

    def variable(self) -> str:
        return f"v{next(self._numbers)}"

    def name(self, constant: Any) -> str:
        self._scope[name := self.variable()] = constant
        return name

    def record(self, shape: Shape) -> list[str]:
        raise NotImplementedError

    def part(self, shape: Shape, item: str, level: int) -> str:
        """The expression for a leaf, an enum, or anything with no class in it."""
        raise NotImplementedError

    def otherwise(self, item: str, level: int) -> str:
        """The expression for what isn't as annotated."""
        return "inexact()"

    def admits(self, shape: Shape, item: str, level: int) -> str:
        """Whether a list or a dict can be taken item by item."""
        has_plain_keys = f" and all(map({self.name(_is_plain_key)}, {item}))" if shape.kind == "dict" else ""
        return f"type({item}) is {shape.kind}{has_plain_keys}"

    def deeper(self, level: int) -> str:
        return f"depth + {level}"

    def expression(self, shape: Shape, item: str, level: int) -> str:
        if shape.kind == "optional":
            return f"(None if {item} is None else {self.expression(shape.inner[0], item, level)})"
        if shape.kind == "record":
            return f"{self.define(shape)}({item}, walk, {self.deeper(level)})"
        if shape.kind == "enum" or not shape.has_classes:
            return self.part(shape, item, level)
        key, each = self.variable(), self.variable()
        inner = self.expression(shape.inner[0], each, level + 1)
        items = f"[{inner} for {each} in {item}]"
        if shape.kind == "dict":
            items = f"{{{key}: {inner} for {key}, {each} in {item}.items()}}"
        return f"({items} if {self.admits(shape, item, level)} else {self.otherwise(item, level)})"

    def check(self, shape: Shape, item: str) -> str:
        """Whether a value with no class in it is exactly as annotated."""
        if shape.kind == "any":
            return "True"
        if shape.kind == "optional":
            return f"({item} is None or {self.check(shape.inner[0], item)})"
        if shape.kind == "literal":
            return f"type({item}) is str and {item} in {self.name(shape.cls)}"
        tests = [f"type({item}) is {self.name(shape.cls)}"]
        if shape.cls is Decimal:
            tests.append(f"isfinite({item})")  # pydantic refuses the others
        if shape.kind == "dict":
            tests.append(f"{self.name({str}.issuperset)}(map(type, {item}))")
        if shape.inner and shape.inner[0].kind != "any":
            each, items = self.variable(), f"{item}.values()" if shape.kind == "dict" else item
            tests.append(f"all([{self.check(shape.inner[0], each)} for {each} in {items}])")
        return " and ".join(tests)

    def fields(self, shape: Shape, otherwise: str, *, is_whole: bool) -> tuple[list[str], dict[str, str]]:
        """Lines that put a record's fields in variables, and those by field. `is_whole` allows no other state."""
        record = shape.record
        variables = {name: self.variable() for name in record.names}
        tests = [f"type(value) is not {self.name(shape.cls)}"]
        if isinstance(record, Model):
            tests += [f"len(fields := value.__dict__) != {len(variables)}", "value.__pydantic_extra__"]
            tests += ["value.__pydantic_private__ is not None"] * (is_whole and not record.is_passive)
            reads = [f"    {variable} = fields[{name!r}]" for name, variable in variables.items()]
        else:
            tests += [f"len(getattr(value, '__dict__', ())) not in (0, {len(variables)})"] * is_whole
            reads = [f"    {variable} = value.{name}" for name, variable in variables.items()]
        lines = ["try:", f"    if {' or '.join(tests)}: raise KeyError", *reads, "except (KeyError, AttributeError):"]
        return [*lines, f"    return {otherwise}"], variables


class Dump(_Writer):
    def admits(self, shape: Shape, item: str, level: int) -> str:
        size = f"len({item})" if shape.kind == "list" else f"sum(map(len, {item}), len({item}))"
        return f"{super().admits(shape, item, level)} and not walk.spend({size}, depth + {level})"

    def part(self, shape: Shape, item: str, level: int) -> str:
        if shape.kind == "enum":
            spelled = f"walk.flatten({item}.value)"
            return f"({spelled} if type({item}) is {self.name(shape.cls)} else {self.otherwise(item, level)})"
        return self.general(shape, item, level)

    def general(self, shape: Shape, item: str, level: int) -> str:
        return f"(walk.classless({item}, depth + {level}) if {self.check(shape, item)} else inexact())"

    def field(self, shape: Shape, item: str) -> str:
        """The usual leaves need no call. `size` counts the text that has no bound."""
        if shape.kind == "optional":
            return f"(None if {item} is None else {self.field(shape.inner[0], item)})"
        usual = {
            str: (item, f"{item}.isprintable() and (size := size + len({item}))"),
            int: (item, f"-2**63 <= {item} < 2**64"),
            bool: (item, "True"),
            Decimal: ("{'$decimal': text}", f"isfinite({item}) and (size := size + len(text := str({item})))"),
            UUID: (f"{{'$uuid': {item}}}", "True"),
            date: (f"{{'$date': {item}}}", "True"),
            datetime: (
                f"{{'$datetime': {item}}}",
                f"({item}.tzinfo is UTC or {item}.tzinfo is None) and not {item}.fold",
            ),
        }
        unusual = self.unusual(shape, item)
        if shape.kind != "leaf" or shape.cls not in usual:
            return unusual
        tree, test = usual[shape.cls]
        return f"({tree} if type({item}) is {self.name(shape.cls)} and {test} else {unusual})"

    def unusual(self, shape: Shape, item: str) -> str:
        return self.expression(shape, item, 1)

    def tree(self, shape: Shape, variables: dict[str, str]) -> list[str]:
        pairs = zip(variables.items(), shape.inner, strict=True)
        return [
            f"size = {len(variables)}",
            f"tree = {{{', '.join(f'{name!r}: {self.field(field, item)}' for (name, item), field in pairs)}}}",
            "walk.room = room = walk.room - size",
            "if room < 0: walk.spend(0, depth)",
        ]

    def record(self, shape: Shape) -> list[str]:
        lines, variables = self.fields(shape, "inexact()", is_whole=True)
        lines += self.tree(shape, variables)
        if isinstance(record := shape.record, Model):
            lines.append(f"if value.__pydantic_fields_set__ != {self.name({*variables})}:")
            lines.append(f"    if unset := {self.name(record.unset)}(value): tree[{UNSET!r}] = unset")
        return [*lines, "return tree"]


class Describe(Dump):
    """It never gives up after it has begun, since a second walk of each level would take exponential time."""

    def otherwise(self, item: str, level: int) -> str:
        return f"walk.flatten({item}, depth + {level})"

    def general(self, shape: Shape, item: str, level: int) -> str:
        return self.otherwise(item, level)

    def start(self, shape: Shape) -> tuple[list[str], dict[str, str]]:
        otherwise = f"(walk.instance if type(value) is {self.name(shape.cls)} else walk.flatten)(value, depth)"
        return self.fields(shape, otherwise, is_whole=False)

    def record(self, shape: Shape) -> list[str]:
        lines, variables = self.start(shape)
        return [*lines, *self.tree(shape, variables), "return tree"]


class Digest(Describe):
    def unusual(self, shape: Shape, item: str) -> str:
        """Notes a field that can't be read, which is left out."""
        return f"(part if (part := {super().unusual(shape, item)}) is not None else (unread := True) and None)"

    def record(self, shape: Shape) -> list[str]:
        lines, variables = self.start(shape)
        lines += ["unread = False", *self.tree(shape, variables)]
        for name, default in shape.record.constant_defaults.items():
            lines.append(f"if {self._is_default(name, variables[name], default)}: del tree[{name!r}]")
        given = ", ".join(f"{name!r}: {item}" for name, item in variables.items())
        return [*lines, f"return {self.name(_without_unread)}(tree, {{{given}}}) if unread else tree"]

    def _is_default(self, name: str, item: str, default: Any) -> str:
        if default is None:
            return f"tree[{name!r}] is None"
        kind, constant = type(default), self.name(default)
        general = f"walk.is_default({item}, tree[{name!r}], {constant}, depth)"
        if kind in (str, int, bool) or (kind in (list, dict) and not default):
            same = f"{item} == {constant}"
        elif kind is Decimal:
            same = f"str({item}) == {str(default)!r}"
        elif isinstance(default, Enum) and type(default.value) in (str, int):
            same = f"{item} is {constant}"
        else:
            return general
        return f"({same} if type({item}) is {self.name(kind)} else {item} is not None and {general})"


class Copy(_Writer):
    """Its `walk` is the general copier, and its `depth` counts records."""

    def otherwise(self, item: str, level: int) -> str:
        return f"walk({item}, {self.deeper(level)})"

    def deeper(self, level: int) -> str:
        return "depth"

    def admits(self, shape: Shape, item: str, level: int) -> str:
        return f"type({item}) is {shape.kind}"

    def part(self, shape: Shape, item: str, level: int) -> str:
        if shape.kind not in ("leaf", "enum"):
            return self.otherwise(item, level)
        return f"({item} if type({item}) is {self.name(shape.cls)} else {self.otherwise(item, level)})"

    def record(self, shape: Shape) -> list[str]:
        record = shape.record
        otherwise = f"walk(value, depth, type(value) is not {self.name(shape.cls)})"
        lines, variables = self.fields(shape, otherwise, is_whole=True)
        pairs = zip(variables.items(), shape.inner, strict=True)
        copies = ", ".join(f"{name!r}: {self.expression(field, item, 1)}" for (name, item), field in pairs)
        lines.append("depth += 1")
        if not record.has_only_fields:
            return [*lines, f"return {self.name(record.duplicate)}(value, {{{copies}}})"]
        extra = "value.__pydantic_extra__ if value.__pydantic_extra__ is None else {}"
        return lines + _assemble(self, shape, f"{{{copies}}}", "value.__pydantic_fields_set__.copy()", extra)


class Duplicate(Copy):
    """For a value that `Dump` has just found to be exactly its annotation, so it checks nothing."""

    def admits(self, shape: Shape, item: str, level: int) -> str:
        return "True"

    def part(self, shape: Shape, item: str, level: int) -> str:
        return item if shape.is_leaf else self.otherwise(item, level)

    def record(self, shape: Shape) -> list[str]:
        record = shape.record
        if not record.has_only_fields:
            return super().record(shape)
        lines = ["fields = value.__dict__.copy()"]
        for name, field in zip(record.names, shape.inner, strict=True):
            if not field.is_leaf:
                lines += [f"item = fields[{name!r}]", f"fields[{name!r}] = {self.expression(field, 'item', 1)}"]
        return lines + _assemble(self, shape, "fields", "value.__pydantic_fields_set__.copy()", "None")


class Load(_Writer):
    """Its `walk` reads a tree that has no class in it."""

    def part(self, shape: Shape, item: str, level: int) -> str:
        read = self.variable()
        if shape.kind == "enum":
            members = self.name({(type(member.value), member.value): member for member in shape.cls})
            return f"{members}[type({item}), {item}]"
        source = f"walk({item})"
        if shape.cls in (Decimal, UUID, date):
            tag, _, reader = SCALARS[shape.cls]
            source = f"{self.name(reader)}({item}[{tag!r}])"
        elif shape.cls in (str, int, bool):
            source = f"{item} if type({item}) is {shape.cls.__name__} else {source}"
        # The check comes first in a conditional, so it does the reading.
        return f"({read} if ({read} := {source}) is {read} and {self.check(shape, read)} else inexact())"

    def record(self, shape: Shape) -> list[str]:
        record = shape.record
        is_model, variables = isinstance(record, Model), {name: self.variable() for name in record.names}
        size = f"{len(variables)} + ({UNSET!r} in value)" if is_model else len(variables)
        lines = [f"if type(value) is not dict or len(value) != {size}: inexact()"]
        lines += [f"{variable} = value[{name!r}]" for name, variable in variables.items()]
        pairs = zip(variables.items(), shape.inner, strict=True)
        fields = "{" + ", ".join(f"{name!r}: {self.expression(field, item, 1)}" for (name, item), field in pairs) + "}"
        if record.is_passive and record.has_only_fields:
            *building, _ = _assemble(self, shape, fields, f"{self.name({*variables})}.copy()", "None")
        else:
            building = [f"made = {self.name(record.built)}({self.name(record.construct)}, {fields})"]
        unset = [f"if {UNSET!r} in value: made.__pydantic_fields_set__.difference_update(value[{UNSET!r}])"]
        return [*lines, *building, *unset * is_model, "return made"]


def _assemble(writer: _Writer, shape: Shape, fields: str, given: str, extra: str) -> list[str]:
    """Lines that make an instance without running any of its class's code."""
    record, lines = shape.record, [f"made = new({writer.name(shape.cls)})"]
    if isinstance(record, Model):
        slots = zip(record.setters, (fields, given, extra, "None"), strict=True)
        return [*lines, *(f"{writer.name(setter)}(made, {item})" for setter, item in slots), "return made"]
    return [*lines, f"{writer.name(object.__setattr__)}(made, '__dict__', {fields})", "return made"]


def _is_plain_key(key: Any) -> bool:
    return type(key) is str and key.isprintable() and not key.startswith("$")


def _without_unread(tree: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    return {name: part for name, part in tree.items() if part is not None or fields[name] is None}
