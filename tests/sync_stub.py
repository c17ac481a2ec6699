"""Writes the blocking client's stub from the async classes. Run `make stubs` after changing one of their signatures."""

import ast
import inspect
import subprocess
import sys
from pathlib import Path
from typing import TypeVar

import forkflow
from forkflow.client.wrapping import SPECIAL_METHODS, needs_wrapping

STUB = Path(forkflow.__file__).parent / "client" / "sync.pyi"
HEADER = "# Written by `make stubs` from the async classes. Change those, and not this file.\n"
RENAMED = {"AsyncIterator": "Iterator", "AsyncGenerator": "Generator"}
CONTEXT_MANAGER = "def __enter__(self) -> Self: ...\ndef __exit__(self, *_: object) -> None: ..."


class Stub:
    """Gathers the blocking classes that can be reached from Client, and the names that they use."""

    def __init__(self):
        self.imports = {"from typing import Self", "from collections.abc import Iterator, Generator"}
        self.variables = {}
        self.classes = {}

    def text(self):
        self.add_class(forkflow.Client)
        opener = self.function(definition(forkflow.connect, "__init__"), sys.modules[forkflow.connect.__module__])
        opener.name, opener.args.args, opener.returns = "connect_sync", opener.args.args[1:], ast.Name("SyncClient")
        parts = [*sorted(self.imports), *sorted(self.variables.values()), *map(self.classes.get, sorted(self.classes))]
        return HEADER + "\n".join([*parts, ast.unparse(opener)])

    def add_class(self, cls):
        if (name := f"Sync{cls.__name__}") in self.classes:
            return name
        self.classes[name] = ""
        members = {}
        for base in reversed([each for each in cls.__mro__ if each.__module__.startswith("forkflow.")]):
            members |= self.members(base)
        lines = [line for member in members.values() for line in member.splitlines()]
        lines += CONTEXT_MANAGER.splitlines() if cls is forkflow.Client else []
        module, bases = sys.modules[cls.__module__], ""
        if parameters := ", ".join(each.__name__ for each in getattr(cls, "__parameters__", ())):
            self.imports.add("from typing import Generic")
            bases = f"(Generic[{ast.unparse(self.resolved(ast.parse(parameters), module)).strip('()')}])"
        self.classes[name] = "\n    ".join([f"class {name}{bases}:", *lines])
        return name

    def members(self, cls):
        module, found = sys.modules[cls.__module__], {}
        for node in definition(cls).body:
            if isinstance(node, ast.AnnAssign):
                found[node.target.id] = self.attribute(node.target.id, node.annotation, module)
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                if node.name == "__init__":
                    found |= {name: self.attribute(name, hint, module) for name, hint in set_by(node)}
                elif is_public(node) and (node.decorator_list or node.name not in found):  # not what follows overloads
                    found[node.name] = f"{found.get(node.name, '')}{ast.unparse(self.function(node, module))}\n"
        return {name: text for name, text in found.items() if text}

    def attribute(self, name, hint, module):
        return "" if name.startswith("_") else f"{name}: {ast.unparse(self.resolved(hint, module))}"

    def function(self, node, module):
        arguments = node.args
        arguments.defaults = [ast.Constant(...) for _ in arguments.defaults]
        arguments.kw_defaults = [each and ast.Constant(...) for each in arguments.kw_defaults]
        for each in parameters_of(node):
            each.annotation = each.annotation and self.resolved(each.annotation, module)
        return ast.FunctionDef(
            name=SPECIAL_METHODS.get(node.name, node.name),
            args=arguments,
            body=[ast.Expr(ast.Constant(...))],
            decorator_list=[self.resolved(each, module) for each in node.decorator_list if shapes_signature(each)],
            returns=self.resolved(node.returns, module),
            type_params=[],
            lineno=0,
        )

    def resolved(self, hint, module):
        """The same annotation for a caller that blocks."""
        stub = self

        class Resolver(ast.NodeTransformer):
            def visit_Constant(self, node):
                return self.visit(ast.parse(node.value, mode="eval").body) if isinstance(node.value, str) else node

            def visit_Subscript(self, node):
                if ast.unparse(node.value) == "Literal":
                    return ast.Subscript(self.visit(node.value), node.slice)
                return self.generic_visit(node)

            def visit_BinOp(self, node):
                is_async = ast.unparse(node.right).startswith("AsyncIterable")
                return self.visit(node.left) if is_async else self.generic_visit(node)

            def visit_Name(self, node):
                return ast.Name(stub.name(node.id, module))

        return Resolver().visit(hint)

    def name(self, name, module):
        value = getattr(module, name, None) or getattr(forkflow, name, None)
        if name in RENAMED or value is None:  # the rest are built in
            return RENAMED.get(name, name)
        if isinstance(value, type) and needs_wrapping(value):
            return self.add_class(value)
        statements = ast.parse(inspect.getsource(module)).body
        if isinstance(value, TypeVar):
            (made,) = (each for each in statements if ast.unparse(each).startswith(f"{name} = "))
            for keyword in made.value.keywords:
                keyword.value = self.resolved(keyword.value, module)
            self.imports.add("from typing import TypeVar")
            self.variables[name] = ast.unparse(made)
        elif inspect.ismodule(value):
            self.imports.add(f"import {name}")
        else:
            imports = (each for each in statements if isinstance(each, ast.ImportFrom))
            sources = (each.module for each in imports if name in [alias.name for alias in each.names])
            home = module.__name__ if hasattr(module, name) else value.__module__
            self.imports.add(f"from {next(sources, home)} import {name}")
        return name


def definition(cls, method=None):
    (node,) = ast.parse(inspect.getsource(cls)).body
    return next(each for each in node.body if getattr(each, "name", "") == method) if method else node


def parameters_of(function):
    return [each for each in ast.walk(function.args) if isinstance(each, ast.arg)]


def shapes_signature(decorator):
    return ast.unparse(decorator) in ("overload", "property")


def is_public(function):
    takes_private = any(ast.unparse(each).partition(": ")[2].startswith("_") for each in parameters_of(function))
    return function.name in SPECIAL_METHODS or not (function.name.startswith("_") or takes_private)


def set_by(init):
    """The attributes that are annotated, or are set from the parameter of the same name."""
    hints = {each.arg: each.annotation for each in parameters_of(init)}
    for node in ast.walk(init):
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Attribute):
            hints[node.target.attr] = node.annotation
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and node.attr in hints:
            yield node.attr, hints[node.attr]


def stub_text():
    text = Stub().text()
    for command in (["check", "--fix-only", "--select", "I,F401"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--quiet", "--stdin-filename", STUB]
        text = subprocess.run(ruff, input=text, capture_output=True, text=True, check=True).stdout
    return text


if __name__ == "__main__":
    STUB.write_text(stub_text())
