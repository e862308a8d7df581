"""A YAML document that is read safely and remembers the line of each key."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from ulmda.errors import InputError

MOST_BYTES = 256_000
MOST_LEVELS = 16
MOST_VALUES = 50_000

Key = tuple[str | int, ...]


@dataclass
class Document:
    data: dict[str, Any]
    source: str = "config"
    lines: dict[Key, int] = field(default_factory=dict)
    changed: dict[Key, str] = field(default_factory=dict)
    """What set a key since the file was read."""

    def error(self, key: Key, reason: str) -> InputError:
        """An error that names the file, the line and the key."""
        parents = [key[:length] for length in range(len(key), 0, -1)]
        line = next((f", line {self.lines[part]}" for part in parents if part in self.lines), "")
        where = next((self.changed[part] for part in parents if part in self.changed), None)
        parts = (where or self.source + line, ".".join(map(str, key)), reason)
        return InputError(": ".join(filter(None, parts)))

    def with_values(self, values: Mapping[str, Any], origin: str) -> "Document":
        """A copy with dotted keys set to new values."""
        copy = Document(plain(self.data), self.source, self.lines, dict(self.changed))
        for dotted, value in values.items():
            copy.changed[_assign(copy.data, dotted, plain(value))] = origin
        return copy


def _assign(mapping: dict[str, Any], dotted: str, value: Any, above: Key = ()) -> Key:
    # Labels such as etkf-1.02 hold dots, and so do the keys under `sweep`.
    known = [key for key in mapping if f"{dotted}.".startswith(f"{key}.")]
    key = dotted if above == ("sweep",) else max(known, key=len, default=dotted.split(".")[0])
    if key == dotted:
        mapping[key] = value
        return (*above, key)
    inner = mapping.get(key)
    if isinstance(inner, str):  # the short forms `model: qg` and `ulm: pointwise`
        mapping[key] = {"method" if above == ("methods",) else "name": inner}
    elif not isinstance(inner, dict):
        mapping[key] = {}
    return _assign(mapping[key], dotted[len(key) + 1 :], value, (*above, key))


def plain(value: Any) -> Any:
    """A copy of nested mappings and lists, with text for keys. Other objects are shared."""
    if isinstance(value, Mapping):
        return {str(key): plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(inner) for inner in value]
    return value


def read_yaml(path: Path) -> Document:
    try:
        with path.open("rb") as stream:
            content = stream.read(MOST_BYTES + 1)
    except OSError as failure:
        raise InputError(f"{path}: {failure.strerror}") from None
    if len(content) > MOST_BYTES:
        raise InputError(f"{path}: a config is a YAML file of at most {MOST_BYTES // 1000} kB")
    try:
        _check_nesting(content)
        lines: dict[Key, int] = {}
        _note_lines(_parser().compose(content), (), lines)
        data = _parser().load(content)
    except (YAMLError, ValueError) as failure:
        raise InputError(f"{path}{_explain(failure)}") from None
    if not isinstance(data, dict):
        raise InputError(f"{path}: expected YAML with a `key: value` on each line")
    return Document(plain(data), str(path), lines)


def _parser() -> YAML:
    return YAML(typ="safe", pure=True)


def _check_nesting(content: bytes) -> None:
    """Count levels in the stream of events, before anything recurses into them."""
    level = 0
    for event in _parser().parse(content):
        level += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        if level > MOST_LEVELS:
            raise ValueError(f"nested more than {MOST_LEVELS} levels deep")


def _note_lines(node: Node, key: Key, lines: dict[Key, int]) -> int:
    """Record the lines below `node`, and count its values with aliases expanded."""
    if len(key) > MOST_LEVELS:
        raise ValueError(f"nested more than {MOST_LEVELS} levels deep")
    children: list[tuple[str | int, Node, Node]] = []
    if isinstance(node, MappingNode):
        if not all(isinstance(name.value, str) for name, _ in node.value):
            raise ValueError("a key must be plain text, not a list or a mapping")
        children = [(name.value, name, value) for name, value in node.value]
    elif isinstance(node, SequenceNode):
        children = [(index, value, value) for index, value in enumerate(node.value)]
    count = 1
    for part, start, value in children:
        lines[(*key, part)] = start.start_mark.line + 1
        count += _note_lines(value, (*key, part), lines)
        if count > MOST_VALUES:
            raise ValueError(f"more than {MOST_VALUES:,} values")
    return count


def _explain(failure: Exception) -> str:
    mark = getattr(failure, "problem_mark", None)
    if mark is None:
        return f": {str(failure).splitlines()[0]}"
    problem = getattr(failure, "problem", "").split(" with value ")[0]
    if "'\\t'" in problem:
        problem = "YAML takes spaces here, not tabs"
    elif "mapping values" in problem:
        problem = "unexpected colon: check the indents, and a plain space after each colon above"
    return f", line {mark.line + 1}: {problem}"
