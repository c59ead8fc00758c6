"""Read files as people really save them, and write files so that a crash loses nothing."""

import codecs
import os
import secrets
from pathlib import Path
from typing import Any

import yaml

from rdmacheck.errors import InputError

MAX_TEXT_BYTES = 4 * 2**20
MAX_YAML_DEPTH = 32
MAX_YAML_VALUES = 200_000

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from error
    if len(content) > limit:
        raise InputError(f"{path}: larger than the limit of {limit // 2**20} MiB")
    return content


def decode_text(content: bytes, source: object) -> str:
    """Text without a byte-order mark and with Unix line ends."""
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if content.startswith(mark)), "utf-8-sig")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{source}: line {line} is not UTF-8 text; save the file as UTF-8") from error
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    return decode_text(read_bytes(path, limit), path)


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


def require_writable(path: Path) -> None:
    """Refuse a destination now, and not after the work whose result it is to hold."""
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    is_stream = path.exists() and not path.is_file()
    if not is_stream and not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise InputError(f"{path}: cannot write it: {nearest} is not a folder that you may write to")


def write_atomically(path: Path, content: str | bytes, *, durable: bool = True) -> None:
    """Readers see the old file or the new one, never a part. `durable` also waits for the disk."""
    data = content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():
            # Renaming over /dev/stdout or a pipe would replace it.
            path.write_bytes(data)
        else:
            _replace(path.resolve(), data, durable)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}") from error


def _replace(path: Path, data: bytes, durable: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with temporary.open("xb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if path.exists():
            temporary.chmod(path.stat().st_mode)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def is_same_file(one: Path | None, other: Path | None) -> bool:
    return one is not None and other is not None and one.resolve() == other.resolve()
