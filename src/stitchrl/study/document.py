"""A study file's YAML, within limits, with the line of every key."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError, events, nodes

from stitchrl import limits
from stitchrl.errors import InputError, about
from stitchrl.validation import Place


def _check_limits(text: str) -> None:
    """On the stream of events, before nesting can exhaust the stack or aliases the memory."""
    expanded: dict[str, tuple[int, int]] = {}  # for each anchor, its values and its depth
    open_blocks: list[list[Any]] = []  # anchor, values before it, deepest level reached
    total = 0
    for event in YAML(typ="safe", pure=True).parse(text):
        depth, size = len(open_blocks), 0
        if isinstance(event, events.CollectionStartEvent):
            open_blocks.append([event.anchor, total, depth + 1])
            depth, size = depth + 1, 1
        elif isinstance(event, events.CollectionEndEvent):
            anchor, before, depth = open_blocks.pop()
            expanded[anchor] = total - before, depth - len(open_blocks)
        elif isinstance(event, events.AliasEvent):
            endless = any(block[0] == event.anchor for block in open_blocks)
            size, levels = expanded.get(event.anchor, (1, 0))
            depth += limits.STUDY_DEPTH + 1 if endless else levels
        elif isinstance(event, events.ScalarEvent):
            size = 1
        total += size
        if open_blocks:
            open_blocks[-1][2] = max(open_blocks[-1][2], depth)
        line = f"line {event.start_mark.line + 1}"
        if depth > limits.STUDY_DEPTH:
            raise InputError(f"{line}: nested past the limit of {limits.STUDY_DEPTH} levels.")
        if total > limits.STUDY_VALUES:
            raise InputError(f"{line}: past the limit of {limits.STUDY_VALUES:,} values.")


def _keys_as_written(node: nodes.Node) -> None:
    """A label such as 0.10 or 2022-01-01 stays the text that was typed."""
    if isinstance(node, nodes.MappingNode):
        for key, value in node.value:
            if isinstance(key, nodes.ScalarNode) and key.value != "<<":
                key.tag = "tag:yaml.org,2002:str"
            _keys_as_written(value)
    elif isinstance(node, nodes.SequenceNode):
        for item in node.value:
            _keys_as_written(item)
    elif str(node.tag).endswith(":timestamp"):
        node.tag = "tag:yaml.org,2002:str"


class Document:
    def __init__(self, text: str) -> None:
        try:
            _check_limits(text)
            yaml = YAML(typ="safe", pure=True)
            self._root = yaml.compose(text)
            if self._root is not None:
                _keys_as_written(self._root)
            self.content = self._root and yaml.constructor.construct_document(self._root)
        except YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            problem = getattr(error, "problem", None) or " ".join(str(error).split())
            if "'\\t'" in problem:
                problem = "a tab; indent with spaces"
            where = f"line {mark.line + 1}: " if mark else ""
            raise InputError(f"{where}not valid YAML: {problem[:200]}.") from None
        except (ValueError, TypeError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"not valid YAML: {error}.") from None

    @classmethod
    def read(cls, path: Path) -> "Document":
        try:
            if path.stat().st_size > limits.STUDY_BYTES:
                raise InputError(f"it is larger than the limit of {limits.STUDY_BYTES:,} bytes.")
            return cls(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"it cannot be read ({error.strerror}).") from None
        except UnicodeDecodeError:
            raise InputError("it is not UTF-8 text. Save it as UTF-8.") from None

    def line_of(self, place: Place) -> int:
        """The line of the deepest part of `place` that the file spells out."""
        node, line = self._root, 0
        for part in place:
            if isinstance(node, nodes.MappingNode):
                found = next((pair for pair in node.value if pair[0].value == part), None)
            elif isinstance(node, nodes.SequenceNode) and isinstance(part, int):
                found = (node.value[part],) * 2
            else:
                found = None
            if found is None:
                break
            line, node = found[0].start_mark.line, found[1]
        return line + 1


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """A dotted key, as in `online.warmup`, names a key within a block."""
    settings: dict[str, Any] = {}
    for key, value in flat.items():
        *outer, last = key.strip().split(".")
        block = settings
        for part in outer:
            block[part] = dict(block[part]) if isinstance(block.get(part), dict) else {}
            block = block[part]
        block[last] = value
    return settings


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` pairs with YAML values."""
    settings = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        with about(f"--set {assignment}"):
            if not equals:
                raise InputError("write it as KEY=VALUE.")
            settings[key] = text if text == "," else Document(text).content
    return nest(settings)
