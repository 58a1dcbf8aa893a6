"""Reads a YAML file of keys and values: a config, or a data set's description."""

from typing import Any, BinaryIO

import yaml

from tfinput.errors import ConfigError

_DEEPEST = 50
_MOST_ALIASED = 1_000_000


class _Loader(yaml.SafeLoader):
    """Refuses what would hang or crash whatever walks the values."""

    def __init__(self, stream: BinaryIO) -> None:
        super().__init__(stream)
        self._depth = self._aliased = 0
        # For each finished node, how many values it holds once aliases are expanded, and how deep they go.
        self._extents: dict[yaml.Node, tuple[int, int]] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        mark, is_alias = self.peek_event().start_mark, self.check_event(yaml.AliasEvent)
        if self._depth > _DEEPEST:
            raise _refusal(f"it nests more than {_DEEPEST} levels deep", mark)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        assert node
        if not is_alias:
            children = [] if isinstance(node, yaml.ScalarNode) else node.value
            inner = [
                self._extents[each]
                for child in children
                for each in (child if type(child) is tuple else [child])
            ]
            self._extents[node] = (
                1 + sum(size for size, _ in inner),
                1 + max((depth for _, depth in inner), default=0),
            )
            return node
        if node not in self._extents:
            raise _refusal("an alias refers to the value that it is part of", mark)
        size, depth = self._extents[node]
        self._aliased += size
        if self._aliased > _MOST_ALIASED or self._depth + depth > _DEEPEST:
            raise _refusal(f"its aliases expand to over {_MOST_ALIASED:,} values, or {_DEEPEST} levels", mark)
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> object:
        try:
            return super().construct_object(node, deep)
        except (ValueError, KeyError, AttributeError):
            kind = node.tag.rpartition(":")[2]
            raise _refusal(f"this is no valid {kind}. Put text in quotes", node.start_mark) from None

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # PyYAML lets the second of two equal keys win without a word.
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise _refusal(f"{key.value!r} is set twice", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _TextLoader(_Loader):
    """Constructs no type, so that names such as no, on and 007 stay as they are written."""

    yaml_constructors = {}  # noqa: RUF012


def _refusal(problem: str, mark: yaml.Mark | None) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def read_config(path: str, *, as_text: bool = False, example: str = "task: detection") -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            head = file.peek()
            values = yaml.load(file, _TextLoader if as_text else _Loader)
    except OSError as error:
        raise ConfigError(f"Cannot read the config {path}: {error.strerror}.") from None
    except yaml.reader.ReaderError as error:
        raise ConfigError(
            f"{path} is not UTF-8 text at character {error.position}. Save it as UTF-8."
        ) from None
    except yaml.YAMLError as error:
        # Text that is copied from a web page has them, and they cannot be seen.
        above, found, _ = head.partition("\xa0".encode())
        hint = f"\nLine {len((above + found).splitlines())} has a no-break space. Type a plain one."
        raise ConfigError(f"{path} is not valid YAML: {error}{hint if found else ''}") from None
    if not isinstance(values, dict):
        raise ConfigError(f"{path} must hold keys and values, such as {example!r}.")
    return values
