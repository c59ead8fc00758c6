"""Tell the lines that may be passed over, such as remarks and logins, from those that may not."""

import re

from rdmacheck.audit.sources.pasted import values
from rdmacheck.audit.sources.pasted.names import is_error_counter, plain_name, sounds_like_error

_FAILURE = re.compile(
    r"\b(?:iberror|ibpanic):|^-E- |^error: |wrong device name|command not found|: not found$|permission denied"
    r"|no such (?:file|device)|operation not (?:permitted|supported)|no stats available|^cannot get |segmentation fault"
    r"|no ib devices found|failed to (?:get|open|query)|^fatal error:|ib device '?\S{1,99} wasn't found"
    r"|exited with (?:exit|error) code|command timeout|^ssh: |host key verification failed|^sudo: .{0,99}required"
    r"|connection (?:timed out|refused|reset|closed by)|no route to host|\| (?:FAILED|UNREACHABLE)|\[FAILURE\]"
    r"|^killed$|input/output error|: invalid argument$|^curl: \(\d|^usage: |unrecognized option|bad command line"
    r"|\) bad status \w",
    re.IGNORECASE,
)
#: infiniband-diags warns of missing features and of retries too.
_FAILED_WARNING = re.compile(r"ibwarn: (?!.*\bretry \d|.*attempting full scan).*(?:fail|can't|cannot|error|timed out)")
_BAD_STATE = re.compile(
    r"(?:(?<!def)state|mii[ _]status|link status)\W{0,3}[:=][\s.\"]{0,40}"
    r"(?:\d: ?)?(?:port_)?(?:down|init|polling|disable|armed)"
    r"|\b(?:ib\d|link \S{1,99}/\d).{0,200}\bstate (?:down|init|armed)|link detected: no|\(downgraded\)|down/ ?polling"
    r"|could be \d{1,2}X|\(1X [A-Z]DR|width\w{0,9}[:\s.]{1,40}1X\b(?! or)|^-W- |\[\w{1,40} == [1-9]"
    r"|^[RT]X errors [1-9]|^\d: (?:down|init|armed|polling|disabled)$|==> \S{1,99} \(down\)",
    re.IGNORECASE,
)
_KERNEL_LOG = re.compile(r"^\[ *\d+\.\d+\]|^\[\w{3} \w{3} |\bkernel: |\b[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.\d")
_OF_RDMA = re.compile(
    r"mlx[45]|bnxt|irdma|hfi1|\bib\d|infiniband|pcieport|\bAER\b|\bice\b|\befa\b|bond\d", re.IGNORECASE
)
_BAD_NEWS = re.compile(r"\bdown\b|error|fail|time(?:d )?out|fatal|insufficient|limited by", re.IGNORECASE)
_NAMED_NUMBER = re.compile(
    r"\b(?P<name>[a-z]\w{2,60})(?P<between>\W{1,60}(?:(?:is|was|at|of|now|to|count|counter)\W{1,9}){0,3})"
    r"(?P<number>0x[0-9a-f]{1,16}|\d{1,20})",
    re.IGNORECASE,
)
_NUMBER_FIRST = re.compile(r"(?<!\S)[1-9][\d,]{0,25} +(?P<name>\w{4,60})(?!\w| +\d)")
_METRIC_LABELS = re.compile(r'(?<=\w)\{\w+="[^}]{0,400}\}')
_PCIE_WIDTHS = re.compile(r"LnkCap:.{0,99}?Width x(?P<best>\d{1,2}).{0,999}LnkSta:.{0,99}?Width x(?P<now>\d{1,2})")
_WORD_OF_PROSE = re.compile(
    r"(?<!\S)(?:the|is|are|was|has|have|you|we|i|it|this|that|here|see|shows|on|with)(?!\S)", re.I
)
_ONLY_NUMBERS = re.compile(r"[\d\s,;|]+")
#: In PortInfo these are limits, and count nothing.
_THRESHOLDS = ("localphyserr", "overrunerr")


def is_failure(text: str) -> bool:
    """It is a program's word that it could not do what was asked."""
    is_mere_warning = "warning:" in text.lower()
    return bool(_FAILED_WARNING.match(text) or (_FAILURE.search(text) and not is_mere_warning))


def is_prose(text: str) -> bool:
    return len(_WORD_OF_PROSE.findall(text)) > 1


def counts_quoted_in(text: str) -> set[tuple[str, int | None]]:
    """The error counters that a sentence names, with their values. Empty if it tells of anything else."""
    if not is_prose(text) or _BAD_STATE.search(text):
        return set()
    quoted = filter(_counts_errors, _NAMED_NUMBER.finditer(text))
    return {(plain_name(found["name"]), values.count(text[found.start("number") :])) for found in quoted}


def heads_table_of_errors(text: str) -> bool:
    words = re.findall(r"\w+", text)
    return len(words) > 1 and any(map(is_error_counter, words)) and not is_prose(text) and not _has_count(text, 0)


def is_row_with_count(text: str) -> bool:
    return not is_prose(text) and _has_count(text, 1)


def _has_count(text: str, least: int) -> bool:
    return any(int(cell) >= least for cell in re.findall(r"(?<![^\s|,;])\d{1,20}(?![^\s|,;])", text))


def could_hold_fault(text: str, context: str) -> bool:
    """`context` is the command and the line before, which may say what bare numbers count."""
    text = _METRIC_LABELS.sub("", text)
    if _BAD_STATE.search(text) or _has_lost_pcie_lanes(text, context):
        return True
    if _KERNEL_LOG.search(text) and _OF_RDMA.search(text) and _BAD_NEWS.search(text):
        return True
    if _ONLY_NUMBERS.fullmatch(text):
        return _is_above_zero(text) and ("counter" in context.lower() or sounds_like_error(context))
    if any(is_error_counter(found["name"]) for found in _NUMBER_FIRST.finditer(text)):
        return True
    return any(map(_counts_errors, _NAMED_NUMBER.finditer(text)))


def _has_lost_pcie_lanes(text: str, context: str) -> bool:
    """Older versions of lspci do not say `(downgraded)`."""
    widths = _PCIE_WIDTHS.search(f"{context} {text}") if text.startswith("LnkSta:") else None
    return widths is not None and int(widths["now"]) < int(widths["best"])


def _is_above_zero(digits: str) -> bool:
    return any(digit in "123456789abcdef" for digit in digits.lower())


def _counts_errors(found: re.Match[str]) -> bool:
    name = found["name"]
    if not _is_above_zero(found["number"]) or name.lower() in _THRESHOLDS:
        return False
    is_whole_line = "_" in name and found.end() == len(found.string)
    is_field = is_whole_line or not set(found["between"]).isdisjoint(":=|")
    return is_error_counter(name) or (is_field and sounds_like_error(name))
