"""Turn the pasted output of `rdma statistic` (text or `-j`) or `perfquery` (with or without `-x`) into a snapshot.

Prompts and other text around the output are ignored. Within it, anything that cannot be understood is refused.
"""

import json
import re
from collections.abc import Iterator

from rdmacheck.catalogue.perfquery_names import ERROR_NAMES, sysfs_name
from rdmacheck.errors import InputError
from rdmacheck.evidence.snapshot import NAMELESS_HOST, Device, Host, Snapshot, StoredFolder, StoredPort, assemble

MAX_PASTED_CHARACTERS = 16 * 2**20

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_JSON_START = re.compile(r"^[ \t]*\[\s{0,99}[{\]]", re.MULTILINE)
_LINK = re.compile(r"link\s+(\S+)/([0-9]{1,9})(?:\s+|$)(.*)", re.IGNORECASE)
#: Counters behind a mail's quote mark or a parallel shell's host name.
_PREFIXED = re.compile(r"\S\s*\blink \S+/[0-9]+ +\w+ +[0-9]|[>:]\s*\w+:\.{2,}[0-9]")
_RDMA_FAILURE = re.compile(r"error: |wrong device name", re.IGNORECASE)
_NOT_OUTPUT = re.compile(r"[$#%>]|^```|^-+$")
_PORT_HEADER = re.compile(r"#\s*Port (extended )?counters:\s*(.{1,200}?)\s+port\s+([0-9]{1,9})\b", re.IGNORECASE)
_FIELD = re.compile(r"(\w+):(?:\.+\s*|\s*(?=[0-9]))(.*)")
_LID = re.compile(r"\bLid\s+([0-9]+)", re.IGNORECASE)
_QUERY_FAILURE = re.compile(r"\b(ibwarn|iberror|ibpanic):")
_NUMBER = re.compile(r"[0-9]{1,20}|0[xX][0-9a-fA-F]{1,16}|[0-9]{1,3}(,[0-9]{3}){1,6}")
_SELECTORS = ("portselect", "counterselect", "counterselect2")

Devices = dict[str, Device]


def parse_pasted(text: str, source: str) -> Snapshot:
    if len(text) > MAX_PASTED_CHARACTERS:
        raise InputError(f"{source}: not a snapshot, and above the limit of 16 MiB for pasted output")
    text = _COLOUR.sub("", text).replace("\N{NO-BREAK SPACE}", " ")
    lines = [(f"{source}: line {number}", line.strip()) for number, line in enumerate(text.split("\n"), 1)]
    if place := next((place for place, line in lines if _PREFIXED.search(line[:400])), None):
        raise InputError(f"{place}: take away what stands before the counters, and give each host a file of its own")
    has_links = any(_LINK.match(line) for _, line in lines)
    has_fields = any((field := _FIELD.match(line)) and sysfs_name(field[1]) for _, line in lines)
    json_start = _JSON_START.search(text)
    if has_links + has_fields + bool(json_start) > 1:
        raise InputError(f"{source}: holds the output of more than one tool; give each in a file of its own")
    if json_start:
        host = Host(_statistic_json(text[json_start.start() :].lstrip(), source), source="rdma statistic")
    elif has_links:
        host = Host(_statistic_text(lines), source="rdma statistic")
    elif has_fields or _QUERY_FAILURE.search(text):
        host = Host(_perfquery(lines), source="perfquery")
    else:
        problem = "neither a snapshot nor the output of `rdma statistic` or `perfquery`" if text.strip() else "empty"
        raise InputError(f"{source}: it is {problem}")
    snapshot = assemble({NAMELESS_HOST: host})
    # The output does not say when it was made.
    snapshot.time = None
    return snapshot


def _new_folder(devices: Devices, device: str, port: object, folder: str, place: str) -> StoredFolder:
    folders = devices.setdefault(device, Device()).ports.setdefault(str(port), StoredPort()).counters
    if folder in folders:
        raise InputError(f"{place}: {device}/{port} appears twice; to compare two samples, give one as --baseline")
    folders[folder] = StoredFolder({}, {})
    return folders[folder]


def _store(folder: StoredFolder, name: str, text: str, place: str) -> None:
    if not _NUMBER.fullmatch(text):
        raise InputError(f"{place}: {name} has the value '{text[:40]}', which is not a count")
    if name in folder.values:
        raise InputError(f"{place}: {name} appears twice; to compare two samples, give one as --baseline")
    folder.values[name] = int(text.replace(",", ""), 16 if "x" in text.lower() else 10)


def _statistic_json(text: str, source: str) -> Devices:
    try:
        entries, end = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source}: the JSON is truncated or damaged: {error}") from None
    devices = _statistic_json(text[more.start() :].lstrip(), source) if (more := _JSON_START.search(text, end)) else {}
    for number, entry in enumerate(entries, 1):
        place = f"{source}: entry {number}"
        if (
            not isinstance(entry, dict)
            or not isinstance(entry.get("ifname"), str)
            or type(entry.get("port")) is not int
        ):
            raise InputError(f"{place} has no ifname and port, so this is not the output of `rdma -j statistic`")
        folder = _new_folder(devices, entry["ifname"].strip() or "unnamed", entry["port"], "netlink", place)
        for name, value in entry.items():
            if name not in ("ifindex", "ifname", "port"):
                _store(folder, name, str(value), place)
    return devices


def _link_records(lines: list[tuple[str, str]]) -> Iterator[tuple[str, str, int, list[str]]]:
    """Each port's words, which `rdma -p` and mail programs spread over several lines."""
    record = None
    for place, line in lines:
        link = _LINK.match(line)
        if record and (link or _NOT_OUTPUT.search(line) or _RDMA_FAILURE.match(line)):
            yield record
            record = None
        if link:
            record = (place, link[1], int(link[2]), link[3].split())
        elif record:
            record[3].extend(line.split())
    if record:
        yield record


def _statistic_text(lines: list[tuple[str, str]]) -> Devices:
    failure = next((line for _, line in lines if _RDMA_FAILURE.match(line)), None)
    devices: Devices = {"unnamed": Device(error=f"rdma failed: {failure[:200]}")} if failure else {}
    for place, device, port, words in _link_records(lines):
        if words[:1] in (["cntn"], ["state"]):
            raise InputError(f"{place}: these are not a port's counters; paste the output of `rdma statistic show`")
        folder = _new_folder(devices, device, port, "netlink", place)
        name: list[str] = []
        for word in words:
            # A name may hold spaces, as irdma's "RNR sent" does.
            if word[0] in "+-0123456789" and name:
                _store(folder, " ".join(name), word, place)
                name = []
            else:
                name.append(word)
        if name:
            raise InputError(f"{place}: '{' '.join(name)[:60]}' has no value; is the output truncated?")
    return devices


def _perfquery(lines: list[tuple[str, str]]) -> Devices:
    devices: Devices = {}
    folder = None
    failure = None
    for place, line in lines:
        if header := _PORT_HEADER.match(line):
            name = "counters_ext" if header[1] else "counters"
            folder = _new_folder(devices, _address(header[2]), int(header[3]), name, place)
            failure = None
        elif _QUERY_FAILURE.search(line):
            # One failed query prints several lines, of which only some name the LID.
            failure = _address(line) if _LID.search(line) else failure or "unnamed"
            devices.setdefault(failure, Device()).error = f"perfquery failed: {line[:200]}"
        elif (field := _FIELD.match(line)) and field[1].lower() not in _SELECTORS:
            counter = sysfs_name(field[1])
            if counter and folder is None:
                is_extended = any(text.lower().startswith("portunicast") for _, text in lines)
                folder = _new_folder(devices, "unnamed", 1, "counters_ext" if is_extended else "counters", place)
            if folder is not None and (counter or ":." in line):
                _store(folder, counter or field[1], field[2], place)
        elif sysfs_name(first_word := re.split(r"\W", line)[0]):
            raise InputError(f"{place}: expected {first_word}:....VALUE; is the output truncated?")
    for device in devices.values():
        for port in device.ports.values():
            _settle(port)
    return devices


def _address(text: str) -> str:
    lid = _LID.search(text)
    return f"lid{lid[1]}" if lid else text


def _settle(port: StoredPort) -> None:
    expected = set(ERROR_NAMES.values())
    for name, folder in port.counters.items():
        values = folder.values
        # A part of the output must not pass for the whole.
        if name == "counters" or not expected.isdisjoint(values):
            folder.errors = dict.fromkeys(sorted(expected.difference(values)), "not pasted")
        # Without -x, perfquery prints VL15Dropped's field under this name too.
        if name == "counters" and values.get("qp1_dropped") == values.get("VL15_dropped"):
            values.pop("qp1_dropped", None)
