"""Finding the files that make up the user's code, without running any of it."""

import ast
import glob
import os
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from nasflow.errors import InputError
from nasflow.spaces.custom.space import CustomSpace

MAX_FILES = 5000
MAX_BYTES = 100_000_000
SHELL_SUFFIXES = {".sh", ".bash"}
CONFIGURATION_SUFFIXES = {".yaml", ".yml", ".toml", ".json", ".gin"}
# A file that the command names counts as code if it has one of these suffixes. Other files may be the command's output.
SUFFIXES = {".py", ".r", ".jl", ".js", *SHELL_SUFFIXES, *CONFIGURATION_SUFFIXES}
NOT_CODE = ("search.json", "pyvenv.cfg")  # A folder that holds one of these is a search or a virtual environment.


def entry_files(space: CustomSpace, folder: Path) -> list[Path]:
    """Return the files that the space's `model` or `command` names, as found from `folder`."""
    if not space.command:
        return list(_module_files((space.model or "").partition(":")[0], [folder]))
    texts = [option for choice in space.entries.values() for option in choice.values or [] if isinstance(option, str)]
    program = space.command[0]
    is_own_program = "/" in program and not os.path.isabs(program) and _is_file(folder / program)  # noqa: PTH117
    own_program = [folder / program] * (is_own_program and not _is_in_foreign_folder(folder / program, folder))
    return [*own_program, *_named_files([*space.command, *texts], [folder])]


def source_files(space: CustomSpace, folder: Path, earlier: Collection[str] | None = None) -> dict[str, Path]:
    """Return the entry files, the matches of `space.files`, and whatever those import or run.

    A file in `folder` is keyed by its relative path, and any other by its absolute path. `earlier` names the files that
    a resumed search began with. A configuration file that has appeared since then is the command's output.
    """
    entries = entry_files(space, folder)
    roots = list(dict.fromkeys([folder, folder / "src", *(path.parent for path in entries if space.command)]))
    excluded = [pattern[1:] for pattern in space.files if pattern.startswith("!")]
    found, total, pending = dict[str, Path](), 0, [iter(entries), _listed_files(space.files, folder)]
    while pending:
        for each in pending.pop():
            path = Path(os.path.abspath(each))  # noqa: PTH100  # A link is not resolved, so it keeps its name.
            name = (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()
            is_output = earlier is not None and name not in earlier and path.suffix.lower() in CONFIGURATION_SUFFIXES
            if name in found or is_output or any(fnmatchcase(name, pattern) for pattern in excluded):
                continue
            found[name], total = path, total + path.stat().st_size
            if len(found) > MAX_FILES or total > MAX_BYTES:
                raise InputError(
                    f"with {name}, your code is over the limit of {MAX_FILES:,} files or {MAX_BYTES // 10**6} MB; "
                    "list less in space.files, and read large data from a volume or from object storage"
                )
            pending.append(_used_files(path, roots))
    return dict(sorted(found.items()))


def _listed_files(patterns: Sequence[str], folder: Path) -> Iterator[Path]:
    for pattern in (each for each in patterns if not each.startswith("!")):
        if os.path.isabs(pattern) or ".." in Path(pattern).parts:  # noqa: PTH117
            raise InputError(
                f"space.files: {pattern!r} is not within {folder}; set space.folder to a folder that holds it"
            )
        matched = False
        for each in (glob.escape(pattern), pattern, f"{pattern}/**"):
            for name in glob.iglob(each, root_dir=folder, recursive=True):  # noqa: PTH207  # It skips hidden files.
                if _is_file(folder / name) and not _is_in_foreign_folder(folder / name, folder):
                    matched = True
                    yield folder / name
        if not matched:
            raise InputError(f"space.files: no file in {folder} matches {pattern!r}")


def _used_files(path: Path, roots: Sequence[Path]) -> Iterator[Path]:
    """Yield the files that a Python file imports, or that a shell script names."""
    with path.open("rb") as file:
        interpreter = line if (line := file.readline(200)).startswith(b"#!") else b""
    if path.suffix in SHELL_SUFFIXES or b"sh" in interpreter:
        # A path that starts with a variable or a substitution, as $HERE/train.py does, is looked for without it.
        script = re.sub(r"""(\$\{?\w+\}?|\))"?/""", " ", path.read_text(encoding="utf-8", errors="replace"))
        yield from _named_files([script], [*roots, path.parent])
    if path.suffix != ".py" and b"python" not in interpreter:
        return
    roots = roots if (path.parent / "__init__.py").exists() else [*roots, path.parent]
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except (SyntaxError, ValueError, RecursionError):  # The file may be meant for another version of Python.
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _module_files(alias.name, roots)
        elif isinstance(node, ast.ImportFrom):
            starts = path.parents[node.level - 1 : node.level] if node.level else roots
            for alias in node.names:
                yield from _module_files(".".join(filter(None, [node.module, alias.name])), starts)


def _module_files(module: str, roots: Iterable[Path]) -> Iterator[Path]:
    """Yield a module's file or, if the module is in a package, all the package's files."""
    for place in roots:
        for part in module.split("."):
            if _is_file((place := place / part) / "__init__.py"):
                yield from filter(_is_file, place.rglob("*.py"))
                break
            if _is_file(file := place.parent / f"{part}.py"):
                yield file
                break


def _named_files(texts: Sequence[str], roots: Sequence[Path]) -> Iterator[Path]:
    words = [word for text in texts for word in re.findall(r"""[^\s="';]+""", text)]
    for word in dict.fromkeys([*texts, *words]):
        if os.path.splitext(word)[1].lower() in SUFFIXES:  # noqa: PTH122
            yield from (root / word for root in roots if _is_file(root / word))
    for option, module in zip(words, words[1:], strict=False):  # noqa: RUF007
        if option == "-m" and all(map(str.isidentifier, module.split("."))):
            yield from _module_files(module, roots)


def _is_in_foreign_folder(path: Path, folder: Path) -> bool:
    parents = [parent for parent in path.parents if parent != folder and parent.is_relative_to(folder)]
    return any(each.name == "__pycache__" or any((each / name).exists() for name in NOT_CODE) for each in parents)


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  # pathlib raises an error for a name that is too long.
