"""Read the YAML that users write, within limits."""

from pathlib import Path
from typing import Any

import yaml

from rdmacheck.errors import InputError
from rdmacheck.support.files import read_text

MAX_YAML_DEPTH = 32
MAX_YAML_VALUES = 200_000


class _StrictLoader(yaml.SafeLoader):
    """Refuses a repeated key, which would silently drop a setting, and input that would never finish."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth = 0
        self._values = 0
        self._weights: dict[int, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        mark = self.get_mark()
        is_alias = self.check_event(yaml.AliasEvent)
        self._depth += 1
        if self._depth > MAX_YAML_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"nested deeper than {MAX_YAML_DEPTH} levels", problem_mark=mark)
        values_before = self._values
        node = super().compose_node(parent, index)
        self._depth -= 1
        # An alias counts as all that it stands for; one that contains itself has no weight yet.
        self._values += self._weights.get(id(node), MAX_YAML_VALUES + 1) if is_alias else 1
        self._weights.setdefault(id(node), self._values - values_before)
        if self._values > MAX_YAML_VALUES:
            raise yaml.MarkedYAMLError(problem=f"holds more than {MAX_YAML_VALUES:,} values", problem_mark=mark)
        if isinstance(node, yaml.MappingNode) and not is_alias:
            _refuse_repeated_keys(node)
        return node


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
        raise InputError(f"{source}: {place}{error.problem}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{source}: not valid YAML: {str(error).splitlines()[0]}") from error


def load_yaml(path: Path) -> Any:
    return parse_yaml(read_text(path), path)
