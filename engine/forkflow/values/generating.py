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
            lines = self.record(shape) if shape.kind == "record" else self.other_body(shape)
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

    def other_body(self, shape: Shape) -> list[str]:
        return [f"return {self.expression(shape, 'value', 0)}"]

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

    def tree(self, shape: Shape, variables: dict[str, str], made: dict[str, str] | None = None) -> list[str]:
        """`made` has the variables of the fields whose trees earlier lines have made."""
        pairs = zip(variables.items(), shape.inner, strict=True)
        parts = {name: (made or {}).get(name) or self.field(field, item) for (name, item), field in pairs}
        return [
            f"size = {len(variables)}",
            f"tree = {_dict_of(parts)}",
            "walk.room = room = walk.room - size",
            "if room < 0: walk.spend(0, depth)",
        ]

    def finish(self, shape: Shape, variables: dict[str, str]) -> list[str]:
        """Lines that change a record's `tree` once it has every field."""
        if not isinstance(record := shape.record, Model):
            return []
        return [
            f"if value.__pydantic_fields_set__ != {self.name({*variables})}:",
            f"    if unset := {self.name(record.unset)}(value): tree[{UNSET!r}] = unset",
        ]

    def record(self, shape: Shape) -> list[str]:
        lines, variables = self.fields(shape, "inexact()", is_whole=True)
        return [*lines, *self.tree(shape, variables), *self.finish(shape, variables), "return tree"]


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


class _WithoutDefaults(Dump):
    """A digest's tree leaves out the fields that are at their default."""

    def finish(self, shape: Shape, variables: dict[str, str]) -> list[str]:
        defaults = shape.record.constant_defaults.items()
        return [f"if {self._is_default(name, variables[name], each)}: del tree[{name!r}]" for name, each in defaults]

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


class Digest(Describe, _WithoutDefaults):
    def unusual(self, shape: Shape, item: str) -> str:
        """Notes a field that can't be read, which is left out."""
        return f"(part if (part := {super().unusual(shape, item)}) is not None else (unread := True) and None)"

    def record(self, shape: Shape) -> list[str]:
        lines, variables = self.start(shape)
        lines += ["unread = False", *self.tree(shape, variables)]
        lines += self.finish(shape, variables)
        return [*lines, f"return {self.name(_without_unread)}(tree, {_dict_of(variables)}) if unread else tree"]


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
        otherwise = f"walk(value, depth, type(value) is not {self.name(shape.cls)})"
        lines, variables = self.fields(shape, otherwise, is_whole=True)
        pairs = zip(variables.items(), shape.inner, strict=True)
        copies = _dict_of({name: self.expression(field, item, 1) for (name, item), field in pairs})
        return [*lines, "depth += 1", *_duplicate(self, shape, copies, copies), "return made"]


class DumpAndCopy(Dump):
    """Gives a tree and a copy, in one pass. It takes a shape with no `any` in it, and the copy shares every leaf."""

    def other_body(self, shape: Shape) -> list[str]:
        lines, tree, copy = self._both(shape, "value", 0)
        return [*lines, f"return {tree}, {copy}"]

    def record(self, shape: Shape) -> list[str]:
        lines, variables = self.fields(shape, "inexact()", is_whole=True)
        trees, copies = {}, {}
        for (name, item), field in zip(variables.items(), shape.inner, strict=True):
            if not field.is_leaf:
                making, trees[name], copies[name] = self._both(field, item, 1)
                lines += making
        lines += [*self.tree(shape, variables, trees), *self.finish(shape, variables)]
        whole = f"value.__dict__ | {_dict_of(copies)}" if copies else "value.__dict__.copy()"
        return [*lines, *_duplicate(self, shape, whole, _dict_of(copies)), "return tree, made"]

    def _both(self, shape: Shape, item: str, level: int) -> tuple[list[str], str, str]:
        """Lines that make the tree and the copy, and the variables that they leave them in."""
        tree, copy = self.variable(), self.variable()
        if shape.kind == "record":
            lines = [f"{tree}, {copy} = {self.expression(shape, item, level)}"]
        elif not shape.has(lambda each: each.kind == "record"):
            lines = [f"{tree} = {self.expression(shape, item, level)}", f"{copy} = {self._copy(shape, item)}"]
        elif shape.kind == "optional":
            lines, tree, copy = self._both(shape.inner[0], item, level)
            lines = [f"{tree} = {copy} = None", f"if {item} is not None:", *_indented(lines)]
        else:
            key, each = self.variable(), self.variable()
            making, *parts = self._both(shape.inner[0], each, level + 1)
            is_list = shape.kind == "list"
            adding = "{0}.append({1})" if is_list else f"{{0}}[{key}] = {{1}}"
            lines = [
                f"if not ({self.admits(shape, item, level)}): inexact()",
                f"{tree}, {copy} = " + ("[], []" if is_list else "{}, {}"),
                f"for {each} in {item}:" if is_list else f"for {key}, {each} in {item}.items():",
                *_indented([*making, *map(adding.format, (tree, copy), parts)]),
            ]
        return lines, tree, copy

    def _copy(self, shape: Shape, item: str) -> str:
        """Of a value with no record in it, which has been checked."""
        if shape.is_leaf:
            return item
        if shape.kind == "optional":
            return f"(None if {item} is None else {self._copy(shape.inner[0], item)})"
        if shape.inner[0].is_leaf:
            return item if shape.kind == "tuple" else f"{item}.copy()"
        key, each = self.variable(), self.variable()
        if shape.kind == "dict":
            return f"{{{key}: {self._copy(shape.inner[0], each)} for {key}, {each} in {item}.items()}}"
        return f"{shape.kind}([{self._copy(shape.inner[0], each)} for {each} in {item}])"


class DigestAndCopy(DumpAndCopy, _WithoutDefaults):
    """Gives a digest's tree and a copy, in one pass."""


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
        fields = _dict_of({name: self.expression(field, item, 1) for (name, item), field in pairs})
        if record.is_passive and record.has_only_fields:
            building = _assemble(self, shape, fields, f"{self.name({*variables})}.copy()", "None")
        else:
            building = [f"made = {self.name(record.built)}({self.name(record.construct)}, {fields})"]
        unset = [f"if {UNSET!r} in value: made.__pydantic_fields_set__.difference_update(value[{UNSET!r}])"]
        return [*lines, *building, *unset * is_model, "return made"]


def _duplicate(writer: _Writer, shape: Shape, fields: str, changes: str) -> list[str]:
    """Lines that make a copy of `value`. `fields` are all of the copy's, and `changes` at least those that differ."""
    if not shape.record.has_only_fields:
        return [f"made = {writer.name(shape.record.duplicate)}(value, {changes})"]
    extra = "None" if shape.record.is_passive else "None if value.__pydantic_extra__ is None else {}"
    return _assemble(writer, shape, fields, "value.__pydantic_fields_set__.copy()", extra)


def _assemble(writer: _Writer, shape: Shape, fields: str, given: str, extra: str) -> list[str]:
    """Lines that put an instance in `made` without running any of its class's code."""
    record, lines = shape.record, [f"made = new({writer.name(shape.cls)})"]
    if isinstance(record, Model):
        slots = zip(record.setters, (fields, given, extra, "None"), strict=True)
        return [*lines, *(f"{writer.name(setter)}(made, {item})" for setter, item in slots)]
    return [*lines, f"{writer.name(object.__setattr__)}(made, '__dict__', {fields})"]


def _dict_of(expressions: dict[str, str]) -> str:
    return "{" + ", ".join(f"{name!r}: {expression}" for name, expression in expressions.items()) + "}"


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _is_plain_key(key: Any) -> bool:
    return type(key) is str and key.isprintable() and not key.startswith("$")


def _without_unread(tree: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    return {name: part for name, part in tree.items() if part is not None or fields[name] is None}
