"""Reading a spec from YAML, a preset and --set, with errors that say what to change."""

import os
import re
import reprlib
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from difflib import get_close_matches
from importlib.resources import files
from itertools import chain
from math import inf
from pathlib import Path
from typing import Any, ClassVar

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from nasflow.common.settings import Unquoted, not_a_mapping
from nasflow.data.sources.builtin import NAMES
from nasflow.data.sources.files import decode
from nasflow.errors import InputError
from nasflow.spaces.choices.choice import Choice
from nasflow.spaces.custom.sources import entry_files
from nasflow.spaces.custom.space import CustomSpace
from nasflow.spec.model import Spec, expand_bare_kinds

MAX_SPEC_BYTES = 100_000
# A file is a spec if `source:` follows `data:`, with at most the section's other lines between them.
DATA_SOURCE_KEY = re.compile(rb"\bdata\W?:(.*\n(([ \t#].*|\r)?\n){0,30}?)??.{0,200}?\bsource\W?:")
DATA_SUFFIX = re.compile(
    r"(\.(txt|text|md|csv|tsv|jsonl|ndjson|parquet|npz|zip|tar|tgz|tbz2?|txz|gz|bz2|xz))+$", re.IGNORECASE
)
COCO_KEY = re.compile(rb'"(file_name|category_id)"\s*:')
PRESETS = {
    entry.name.removesuffix(".yaml"): entry
    for entry in files("nasflow.spec").joinpath("presets").iterdir()
    if entry.name.endswith(".yaml")
}


class _Loader(yaml.SafeLoader):
    """A YAML loader that refuses duplicate keys and leaves scalars as text.

    The spec's types convert the text, so `1e-4` can be a rate and `007` can be a name.
    """

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        start: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(":null")]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_scalar(self, node: Any) -> Any:
        text = super().construct_scalar(node)
        return text if node.style else Unquoted(text)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else []:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def load_spec(name_or_path: str, assignments: Sequence[str] = ()) -> Spec:
    """Load a spec from a preset, a YAML file or a data source, and apply the `--set` assignments."""
    path = Path(name_or_path)
    if name_or_path in PRESETS and not path.is_file():
        return parse_spec(PRESETS[name_or_path].read_bytes(), assignments)
    if _is_data(name_or_path):
        folder = Path(name_or_path.rstrip("/")) if "://" in name_or_path else Path(os.path.abspath(name_or_path))  # noqa: PTH100
        name = DATA_SUFFIX.sub("", folder.name.removesuffix(".json"))[:50].strip(". ") or "search"
        return _spec_with_assignments({"name": name, "data": {"source": name_or_path}}, assignments)
    try:
        with path.open("rb") as file:
            text = file.read(MAX_SPEC_BYTES + 1)
    except OSError as error:
        nearest = get_close_matches(name_or_path.lower(), PRESETS, n=1, cutoff=0.8)
        advice = "give a YAML file, your data, or one of `nasflow presets`"
        if nearest:
            advice = f"did you mean the preset {nearest[0]!r}?"
        raise InputError(f"cannot read the spec {name_or_path!r}: {error.strerror}; {advice}") from None
    text = decode(text, path).encode() if len(text) <= MAX_SPEC_BYTES else text
    return _with_code_beside(_with_source_beside(parse_spec(text, assignments), path.parent), path.parent)


def parse_spec(text: bytes, assignments: Sequence[str] = ()) -> Spec:
    if len(text) > MAX_SPEC_BYTES:
        raise InputError(f"the spec is longer than the limit of {MAX_SPEC_BYTES:,} bytes; is it the right file?")
    document = parse_yaml(text, "the spec")
    if not isinstance(document, dict):
        raise InputError("the spec must be a YAML mapping, such as {name: demo, data: {source: digits}}")
    # A section whose lines are all commented out parses as null, and counts as absent.
    return _spec_with_assignments({key: value for key, value in document.items() if value is not None}, assignments)


def _is_data(argument: str) -> bool:
    if "://" in argument or os.path.isdir(argument) or (argument in NAMES and not os.path.exists(argument)):  # noqa: PTH110, PTH112
        return True
    if not DATA_SUFFIX.search(argument) and not argument.lower().endswith(".json"):
        return False
    # A .txt file may be a spec rather than training text, since Notepad adds that suffix when it saves.
    if not os.path.isfile(argument):  # noqa: PTH113  # Opening a pipe would block.
        return not argument.lower().endswith(".json")
    with suppress(OSError), Path(argument).open("rb") as file:
        start = file.read(MAX_SPEC_BYTES).replace(b"\0", b"")  # so that the pattern also matches UTF-16
        if argument.lower().endswith(".json"):  # A spec is an object, and a table is an array or COCO's object.
            return start.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").startswith(b"[") or bool(COCO_KEY.search(start))
        return not (argument.lower().endswith(".txt") and DATA_SOURCE_KEY.search(start))
    return True


def _spec_with_assignments(document: dict[str, Any], assignments: Sequence[str]) -> Spec:
    for assignment in assignments:
        _assign(document, assignment)
    if document.get("space") == {}:  # The data then determines the kind of space.
        del document["space"]
    return validate_spec(document)


def validate_spec(document: dict[str, Any]) -> Spec:
    try:
        return Spec.model_validate(document)
    except ValidationError as error:
        raise InputError(f"bad spec: {_explain(error.errors()[0])}") from None


def parse_yaml(text: bytes, what: str, loader: type[yaml.SafeLoader] = _Loader) -> Any:
    """Parse YAML text. `what` names the text in error messages."""
    try:
        reader = loader(text)
        if not (root := reader.get_single_node()):
            return None
        if (size := _expanded_size(root, {})) == inf:
            raise InputError(f"the YAML aliases in {what} contain themselves, which JSON cannot hold; write them out")
        if size > 2 * len(text) + MAX_SPEC_BYTES:
            raise InputError(f"the YAML aliases in {what} repeat more than the limit of {MAX_SPEC_BYTES:,} characters")
        return reader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{what} is not valid YAML: {error.problem}{line}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{what} is not plain text at byte {error.position}; save it as UTF-8") from None
    except (RecursionError, ValueError, LookupError, AttributeError):  # A wrong !!tag raises the last three.
        raise InputError(f"{what} is not plain YAML: it is nested too deeply, or has a wrong !!tag") from None


def _expanded_size(node: yaml.Node, sizes: dict[yaml.Node, float]) -> float:
    """Return about how many characters a node would have if its aliases were written out, without writing them out."""
    if node not in sizes:
        sizes[node] = inf  # A node that is met again before its size is known contains itself.
        if isinstance(node, yaml.ScalarNode):
            sizes[node] = 1 + len(node.value)
        else:
            children = chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
            sizes[node] = 1.0 + sum(_expanded_size(child, sizes) for child in children)
    return sizes[node]


def _assign(document: dict[str, Any], assignment: str) -> None:
    path, equals, text = assignment.partition("=")
    keys = path.strip().split(".")
    if not equals or not all(keys):
        raise InputError(f"--set {assignment!r} should look like --set budget.children=8")
    if keys[:2] == ["space", "decisions"] and keys[2:]:
        # A decision's name may have dots, as `training.lr` does.
        name_end = -1 if keys[3:] and keys[-1] in Choice.model_fields else len(keys)
        keys[2:name_end] = [".".join(keys[2:name_end])]
    if keys[0] == "strategies" and len(keys) > 1:
        # A strategy given by name, such as `ga`, is expanded to `{kind: ga}`, so that --set can add keys to it.
        default = [strategy.kind for strategy in Spec.model_fields["strategies"].default]
        document["strategies"] = expand_bare_kinds(document.get("strategies", default))
    container: Any = document
    for depth, key in enumerate(keys):
        slot: Any = key
        if isinstance(container, list):
            if key not in map(str, range(len(container))):
                raise InputError(
                    f"--set {path}: {'.'.join(keys[:depth])} is a list, numbered 0 to {len(container) - 1}"
                )
            slot = int(key)
        elif not isinstance(container, dict):
            raise InputError(f"--set {path}: {'.'.join(keys[:depth])} is a single value and has no {key!r}")
        if depth == len(keys) - 1:
            container[slot] = parse_yaml(os.fsencode(text), f"the value of --set {path}")
        else:
            # The section is copied, because a YAML alias may share it with another key.
            container[slot] = copy(container[slot] if isinstance(container, list) else container.get(slot, {}))
            container = container[slot]


def _explain(error: ErrorDetails) -> str:
    path, context = error["loc"], error.get("ctx", {})
    match error["type"]:
        case "value_error":
            problem = str(context["error"])
        case "missing":
            problem = "this key is required"
        case "model_type" | "model_attributes_type" | "dict_type":
            problem = not_a_mapping(error["input"])
        case _:
            problem = f"{error['msg'][0].lower()}{error['msg'][1:]} (got {reprlib.repr(error['input'])})"
    return f"{'.'.join(map(str, path))}: {problem}" if path else problem


def _with_code_beside(spec: Spec, folder: Path) -> Spec:
    """Make the spec's folder that of the user's code, if the code or the given `space.folder` is found from there."""
    if not isinstance(space := spec.space, CustomSpace):
        return spec
    beside = Path(os.path.abspath(folder / os.path.expanduser(space.folder or "")))  # noqa: PTH100, PTH111
    has_code = os.path.isdir(beside) and (  # noqa: PTH112
        space.folder or any(path.is_relative_to(beside) for path in entry_files(space, beside))
    )
    return spec.model_copy(update={"space": space.model_copy(update={"folder": str(beside)})}) if has_code else spec


def _with_source_beside(spec: Spec, folder: Path) -> Spec:
    """Resolve a relative data path against the spec's folder if it is not found from the working directory."""
    source = spec.data.source
    if source in NAMES or os.path.exists(source) or not os.path.exists(folder / source):  # noqa: PTH110
        return spec
    return spec.model_copy(update={"data": spec.data.model_copy(update={"source": str(folder / source)})})
