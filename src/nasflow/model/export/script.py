"""Assembling an export's predict.py from nasflow's own source, so that the two cannot drift apart.

The script gets the top-level definitions that a module's `main` reaches by name, and their outside imports.
"""

import ast
import inspect
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from nasflow.model.export.source import TEMPLATES
from nasflow.model.parts import parts_of

MODULES = {"images": "nasflow.model.classifier", "text": "nasflow.model.language_model"}
PARTS = parts_of.__module__  # The template defines `parts_of` in place of this module.
REPLACED_IMPORTS = {"typing_extensions": "typing"}  # Only pydantic needs that package's TypedDict.


class Module(NamedTuple):
    """A module's source, split into its top-level statements."""

    lines: list[str]
    imports: dict[str, tuple[str, ast.alias]]  # This gives the module after `from`, if any, for each imported name.
    statements: list[ast.stmt]

    def text(self, statement: ast.stmt) -> str:
        """Return a statement's source, with its decorators and the comment above it."""
        start = min(each.lineno for each in [statement, *getattr(statement, "decorator_list", [])]) - 1
        while self.lines[start - 1].startswith("#"):
            start -= 1
        return "\n".join(self.lines[start : statement.end_lineno])


class Script:
    """The statements and the imports that have been gathered so far."""

    def __init__(self) -> None:
        self.kept: dict[str, set[ast.stmt]] = {}
        self.imports: dict[str, set[str]] = defaultdict(set)
        self.meanings: dict[str, str] = {}

    def add(self, module_name: str, name: str) -> None:
        """Gather whatever a name stands for in a module. A local or a built-in name stands for nothing."""
        module = _parsed(module_name)
        if module_name not in self.kept:
            self.kept[module_name] = set()
            for call in (each for each in module.statements if isinstance(each, ast.Expr)):
                self._keep(module_name, call)
        if name in module.imports:
            origin, alias = module.imports[name]
            if origin == PARTS:
                return
            if origin.startswith("nasflow"):
                self.add(origin, alias.name)
            else:
                self.imports[REPLACED_IMPORTS.get(origin, origin)].add(ast.unparse(alias))
        statements = [each for each in module.statements if name in _defined(each)]
        if statements and self.meanings.setdefault(name, text := "".join(map(module.text, statements))) != text:
            raise ValueError(f"two of the modules in predict.py define {name}; rename one of them")
        for statement in statements:
            self._keep(module_name, statement)

    def import_lines(self, is_standard: bool) -> list[str]:
        lines = [(name, f"import {name}") for name in sorted(self.imports[""])]
        lines += [(of, f"from {of} import {', '.join(sorted(self.imports[of]))}") for of in sorted(self.imports) if of]
        return [line for package, line in lines if (package.split(".")[0] in sys.stdlib_module_names) == is_standard]

    def sections(self, module_name: str, done: set[str]) -> Iterator[str]:
        """Yield what was gathered from each module, after that of the modules which it imports."""
        done.add(module_name)
        module = _parsed(module_name)
        for origin, _ in module.imports.values():
            if origin in self.kept and origin not in done:
                yield from self.sections(origin, done)
        text = f"# From {module_name}\n"
        for statement in (each for each in module.statements if each in self.kept[module_name]):
            gap = "\n\n" * isinstance(statement, ast.FunctionDef | ast.ClassDef)
            text = (text.rstrip("\n") + "\n" if gap else text) + f"{gap}{module.text(statement)}\n{gap}"
        yield text.rstrip()

    def _keep(self, module_name: str, statement: ast.stmt) -> None:
        if statement not in self.kept[module_name]:
            self.kept[module_name].add(statement)
            for node in ast.walk(statement):
                if isinstance(node, ast.Name):
                    self.add(module_name, node.id)


def predict_source(card: Mapping[str, Any]) -> str:
    """Return the source of predict.py for the model that a card describes."""
    task, script, done = card["task"], Script(), set[str]()
    parts = parts_of(card) if task == "images" else ()
    roots = [*((part.__module__, part.__name__) for part in parts), (MODULES[task], "main")]
    for root in roots:
        script.add(*root)
    sections = [text for module, _ in roots if module not in done for text in script.sections(module, done)]
    return TEMPLATES.get_template("predict.py.jinja").render(
        task=task,
        standard="\n".join(script.import_lines(is_standard=True)),
        packages="\n".join(script.import_lines(is_standard=False)),
        code="\n\n\n".join(sections),
        parts=[part.__name__ for part in parts],
        runtime=card.get("runtime", {}).get("name"),
    )


@cache
def _parsed(name: str) -> Module:
    source = inspect.getsource(import_module(name))
    module = Module(source.splitlines(), {}, [])
    for statement in ast.parse(source).body[1:]:  # The first statement is the docstring.
        if isinstance(statement, ast.Import | ast.ImportFrom):
            for alias in statement.names:
                module.imports[alias.asname or alias.name.split(".")[0]] = getattr(statement, "module", ""), alias
        else:
            module.statements.append(statement)
    return module


def _defined(statement: ast.stmt) -> set[str]:
    """Return the names that a top-level statement binds."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    return {each.id for each in ast.walk(statement) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
