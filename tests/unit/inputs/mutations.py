"""Ways to spoil a valid input. Each takes its bytes and a seeded `random.Random`, and returns other bytes."""

import copy
import json
import re
from collections import defaultdict

import yaml

INTEGERS = (0, 1, 2, -1, 7, 255, 10**6, 2**31, 2**63, 2**64 - 1, -(2**64), 10**99, -(10**99), 10**400)
FLOATS = (0.0, -1.0, 0.5, 1e-320, 1e18, 1e308, -1e308, float("nan"), float("inf"))
TIMES = ("0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59")
TEXTS = (
    *("", " ", "x", "*", "[", "~x", "-1", "x" * 300, "9" * 5000),
    *("a\0b", "\ud800", "\u00b2", "\u0663", "\u0130", "\u212a"),
)
OTHERS = (None, True, [], {}, [[]], [None], {"x": {}})
#: What stands in for a number or a word of a text.
WORDS = (
    *("0", "-1", "00", "0x", "0xZ", "1.", ".", "1.2.3", "1,5", "1e999", "nan", "inf", "-inf", "N/A", "null", "true"),
    *("4294967296", "18446744073709551616", "9" * 400, "9" * 5000, "0x" + "f" * 400, "\u00b2", "\u0663", "\u0130"),
    *("", "\0", "\n", "\r", "\x1c", "\u017f", "\\ud800", "[1-999999999]", "[" * 2000, *"[]{}()\"'\\:=,@*~#&!^%"),
    *("!!binary", "!!set", "!!timestamp", "!!float", "&a", "*a", "<<", "? ", "2030-13-45", "0b_", "1:2:3"),
)
_WORD, _NUMBER = re.compile(r"\w+|[^\w\s]"), re.compile(r"0x[0-9a-f]+|[0-9.]*[0-9]")
_TIME = re.compile(r"\d{4}-\d\d-\d\d")


def of_bytes(data, dice):
    start = dice.randrange(len(data) + 1)
    noise = dice.choice([b"\0", b"\xff", b"\xff" * 4, bytes(4), dice.randbytes(1), dice.randbytes(8)])
    overwritten = (data[:start] + noise + data[start + len(noise) :])[: len(data)]
    return dice.choice([overwritten] * 4 + [data[:start], data[start:], data[:start] + noise + data[start:]])


def _reworded(text, dice):
    found = list(dice.choice([_WORD, _NUMBER]).finditer(text))
    if not found:
        return dice.choice(WORDS)
    old, new = dice.choice(found), dice.choice([*WORDS, *[dice.choice(found)[0]] * 10])
    before, after = text[: old.start()], text[old.end() :]
    return dice.choice([before + new + after] * 3 + [before + old[0] + new + after, before])


def _reordered(items, dice):
    start, other = sorted(dice.randrange(len(items) + 1) for _ in range(2))
    without_one = items[:start] + items[start + 1 :]
    return dice.choice([without_one, items[:other] + items[start:], items[:start], items[start:], items[::-1], []])


def of_text(data, dice):
    text, way = data.decode(errors="replace"), dice.random()
    if way < 0.1:
        return of_bytes(data, dice)
    if way < 0.3:
        return "".join(_reordered(text.splitlines(keepends=True), dice)).encode()
    return _reworded(text, dice).encode()


def _places(holder, role, found):
    """By role, which is a path with no indexes in it, so that a rare field is spoilt as often as a common one."""
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        is_field = isinstance(key, str) and not (role[-1:] == ("values",) or key[-1:].isdigit())
        own_role = (*role, key if is_field else "*")
        found[own_role].append((holder, key))
        if isinstance(holder[key], dict | list):
            _places(holder[key], own_role, found)
    return found


def _spoilt(value, dice):
    """Mostly of the same type, so that it gets past the decoder and reaches the checks."""
    if value is None or dice.random() < 0.1:
        return copy.deepcopy(dice.choice(dice.choice([INTEGERS, FLOATS, TEXTS, OTHERS])))
    match value:
        case bool():
            return not value
        case int():
            return dice.choice([*INTEGERS, value + 1, value - 1])
        case float():
            return dice.choice(FLOATS)
        case str() if _TIME.match(value):
            return dice.choice(TIMES)
        case str() if "\n" in value:
            return of_text(value.encode(errors="replace"), dice).decode(errors="replace")
        case str():
            return dice.choice([dice.choice(TEXTS), _reworded(value, dice)])
        case list():
            return copy.deepcopy(_reordered(value, dice))
        case dict() if value:
            renamed = dice.choice(list(value))
            with_new_key = {str(_spoilt(key, dice)) if key == renamed else key: item for key, item in value.items()}
            return dice.choice([with_new_key, dict(_reordered(list(value.items()), dice))])
    return None


def _of_values(document, dice):
    root = [document]
    places = dice.choice(list(_places(root, (), defaultdict(list)).values()))
    holder, key = dice.choice(places)
    way = dice.random()
    if way < 0.1 and holder is not root:
        del holder[key]
        return root[0]
    other_holder, other_key = dice.choice(places)
    value = other_holder[other_key] if way < 0.2 else _spoilt(holder[key], dice)
    for each_holder, each_key in places if dice.random() < 0.3 else [(holder, key)]:
        each_holder[each_key] = copy.deepcopy(value)
    return root[0]


def of_json(data, dice):
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        return of_text(data, dice)
    return of_text(data, dice) if dice.random() < 0.05 else json.dumps(_of_values(document, dice)).encode()


def of_yaml(data, dice):
    """Its samples are in YAML's block style, and a spoilt one is written as JSON, which is YAML too."""
    if dice.random() < 0.4:
        return of_text(data, dice)
    try:
        as_json = json.dumps(yaml.load(data, yaml.CSafeLoader), default=str).encode()
    except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return of_text(data, dice)
    return of_json(as_json, dice).replace(b"NaN", b".nan").replace(b"Infinity", b".inf")
