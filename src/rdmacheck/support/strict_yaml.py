"""Read the YAML that users write, within limits."""

import re
from pathlib import Path
from typing import Any

import yaml

from rdmacheck.errors import InputError
from rdmacheck.support.files import read_text

MAX_YAML_DEPTH = 32
MAX_YAML_VALUES = 200_000
MAX_YAML_CHARACTERS = 2**26
_LONGEST_NUMBER = 100
_SURROGATE = re.compile("[\ud800-\udfff]")
_TAG_PREFIX = "tag:yaml.org,2002:"


class _StrictLoader(yaml.SafeLoader):
    """Refuses a repeated key, which would silently drop a setting, and input that would never finish."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth = 0
        self._values = self._characters = 0
        #: The values and characters that each node stands for.
        self._weights: dict[int, tuple[int, int]] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        mark = self.get_mark()
        is_alias = self.check_event(yaml.AliasEvent)
        self._depth += 1
        if self._depth > MAX_YAML_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"nested deeper than {MAX_YAML_DEPTH} levels", problem_mark=mark)
        values_before, characters_before = self._values, self._characters
        node = super().compose_node(parent, index)
        self._depth -= 1
        if is_alias:
            # An alias counts as all that it stands for; one that contains itself has no weight yet.
            self._count(*self._weights.get(id(node), (MAX_YAML_VALUES + 1, 0)), mark)
            return node
        self._count(1, len(node.value) if isinstance(node, yaml.ScalarNode) else 0, mark)
        self._weights[id(node)] = self._values - values_before, self._characters - characters_before
        if isinstance(node, yaml.MappingNode):
            _refuse_repeated_keys(node)
        return node

    def _count(self, values: int, characters: int, mark: yaml.Mark) -> None:
        self._values += values
        self._characters += characters
        if self._values > MAX_YAML_VALUES:
            raise yaml.MarkedYAMLError(problem=f"holds more than {MAX_YAML_VALUES:,} values", problem_mark=mark)
        if self._characters > MAX_YAML_CHARACTERS:
            problem = f"its aliases stand for more than {MAX_YAML_CHARACTERS:,} characters"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        kind = node.tag.removeprefix(_TAG_PREFIX)
        if kind in ("int", "float") and len(node.value) > _LONGEST_NUMBER:
            problem = f"a number has more than {_LONGEST_NUMBER} characters"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        if isinstance(node, yaml.ScalarNode) and _SURROGATE.search(node.value):
            node.value = _with_surrogates_joined(node)
        try:
            return super().construct_object(node, deep)
        except (LookupError, AttributeError, TypeError):
            # PyYAML trusts a value to fit a tag that is written before it, as in `!!bool maybe`.
            raise yaml.MarkedYAMLError(problem=f"this is not a !!{kind}", problem_mark=node.start_mark) from None


def _with_surrogates_joined(node: yaml.ScalarNode) -> str:
    """JSON escapes a character such as an emoji as a pair. Half of one could be neither saved nor sent."""
    try:
        return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise yaml.MarkedYAMLError(problem="an escape is half a character", problem_mark=node.start_mark) from None


def _refuse_repeated_keys(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"the key '{key.value}' appears twice", problem_mark=key.start_mark)
            seen.add(key.value)


def parse_yaml(text: str, source: object) -> Any:
    try:
        return yaml.load(text, _StrictLoader)
    except yaml.MarkedYAMLError as error:
        place = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{source}: {place}{error.problem}{_no_break_hint(text)}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{source}: not valid YAML: {str(error).splitlines()[0]}") from error


def _no_break_hint(text: str) -> str:
    """A copy from a web page has them, and they look like the spaces that YAML needs."""
    before, found, _ = text.partition("\xa0")
    line = before.count("\n") + 1
    return f"; line {line} has a no-break space, which YAML does not take for a space" if found else ""


def load_yaml(path: Path) -> Any:
    return parse_yaml(read_text(path), path)
