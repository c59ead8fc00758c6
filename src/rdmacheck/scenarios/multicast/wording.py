"""The words of multicast results."""

from collections.abc import Collection, Iterable

from rdmacheck.checks.crossing import Crossing
from rdmacheck.counters.growth import Change
from rdmacheck.counters.port import PortId
from rdmacheck.evidence.ports import SurveyedPort
from rdmacheck.evidence.run import Phase, Record
from rdmacheck.results import Cause
from rdmacheck.scenarios.multicast.gathering import Cell, Gathering
from rdmacheck.scenarios.multicast.job import MulticastJob
from rdmacheck.support import hostlist
from rdmacheck.support.text import counted, named

SELF_DELIVERY = {
    "linux": "the sender hears itself, as it should",
    "proposed": "the sender does not hear itself, as the proposed loopback demands (no rxe release has it)",
}
NO_THIRD_PORT = "With no third port in the group, the sender is not ruled out."
INCOMPLETE_ROLL_CALL = "in the roll call it did not get each other host's message once."
UNMATCHED_NUMBERS = (
    "delivery was right, but the hosts' queue pair numbers were too far apart to give them the sender's. "
    "Provision the devices anew and run again."
)
UNMEASURED = "How this adapter counts multicast has not been measured, so this alone is no failure."
COUNTERS_UNCHECKED = "delivery was right, but the counters were not checked: other traffic could have hidden an error."
_HOW = {Cause.MULTICAST_DROP: "did not get", Cause.MULTICAST_DUPLICATE: "got more than one copy of"}


def failed_queue_pairs(record: Record) -> str:
    return f"its queue pairs failed with {named(record.errors)}."


def corrupt(record: Record) -> str:
    return f"{counted(record.damaged, 'message')} arrived corrupt: {record.damage}."


def absent_senders(gathering: Gathering) -> str:
    absent = named(gathering.job.ends[sender] for sender in gathering.absent_senders)
    return f"not every phase can be judged, because {absent} did not send."


def misheard(cause: Cause, senders: list[str]) -> str:
    return f"in the roll call it {_HOW[cause]} the message of {named(senders)}, which others got once."


def unheard(cause: Cause) -> str:
    return f"in the roll call the other hosts {_HOW[cause]} its message, while they do get each other's once."


def needs_the_ip_group(wrong: list[Cell]) -> str:
    text = "attaching alone delivered nothing: messages arrived only once the IP group was joined as well"
    if any(cell.role == "sender" for cell in wrong):
        text += ", and then the sending queue pair heard itself"
    return f"{text}. That is how released Linux behaves, and not the proposed loopback that is demanded."


def misdelivered(job: MulticastJob, worst: Cell, wrong: int) -> str:
    if wrong > 1:
        return f"{_count(job, worst)} ({wrong} of its counts are wrong)."
    return f"{_count(job, worst)}."


def _count(job: MulticastJob, cell: Cell) -> str:
    if cell.role == "sender":
        heard = f"heard {cell.got.copies:,} copies of its own {counted(job.count, 'message')}"
        due = f"{cell.expected:,} under the {job.behaviours[cell.end]} loopback"
        return f"the sending queue pair {heard}, and should hear {due}"
    source = f"from {job.ends[cell.sender].host} when {job.phases[cell.phase].name}"
    if cell.expected == 0:
        return f"a {cell.role} got {counted(cell.got.copies, 'message')} {source}, and should get none"
    if cell.got.distinct < cell.expected:
        return f"a member got {cell.got.distinct:,} of {counted(cell.expected, 'message')} {source}"
    return f"a member got {cell.got.copies:,} copies of {counted(cell.expected, 'message')} {source}"


def uncounted(change: Change) -> str:
    if change.problem:
        return f"delivery was right, but {change.source} {change.problem}."
    return "delivery was right, but it has no packet counters."


def miscounted(phase: Phase, crossing: Crossing) -> str:
    return f"delivery was right, but when {phase.name}, {crossing}."


def split(job: MulticastJob, groups: list[list[int]]) -> str:
    names = (hostlist.fold(job.ends[end].host for end in group) for group in groups)
    return f"these groups of hosts hear only their own multicast: {' and '.join(names)}."


def split_subnet(group: str, groups: Iterable[Collection[PortId]], cut_off: Collection[PortId]) -> str:
    text = f"{group}: these groups of hosts hear their own multicast, and none that was sent between them: "
    text += f"{_sides(groups)}."
    return f"{text} Nor did any pass to or from {_sides([cut_off])}." if cut_off else text


def not_joined(groups: Iterable[Collection[PortId]]) -> str:
    return f"nothing was sent between these groups of hosts, since those that join them took no part: {_sides(groups)}."


def _sides(groups: Iterable[Collection[PortId]]) -> str:
    return " and ".join(hostlist.fold(port.host for port in group) for group in groups)


def among_only(hosts: int) -> str:
    return f"Hosts were tried in overlapping sets of at most {hosts:,}, and not each with every other."


def flaky(cause: Cause) -> str:
    return f"several hosts that hear each other well {_HOW.get(cause, 'got wrongly')} some of its messages."


def not_heard_well(cause: Cause, senders: list[str]) -> str:
    return f"it {_HOW.get(cause, 'got wrongly')} some messages of {named(senders)}, and hears other hosts well."


def delivered(gathering: Gathering, end: int, port: SurveyedPort, *, is_exact: bool) -> str:
    cells = gathering.cells[end]
    roles = {cell.role for cell in cells}
    parts = [f"members got each of {sum(cell.expected for cell in cells if cell.role == 'member'):,} messages once"]
    if outsiders := [f"{role}s" for role in ("non-member", "former member") if role in roles]:
        parts.append(f"{' and '.join(outsiders)} got none")
    if "sender" in roles:
        parts.append(SELF_DELIVERY[gathering.job.behaviours[end]])
    if gathering.job.roll_call:
        parts.append("the roll call showed no fault in it")
    counters = "counters agree" if port.has_byte_counters else "packet counters agree (it has no byte counters)"
    if not is_exact:
        counters += " within bounds"
    text = "; ".join([*parts, counters]) + "."
    return f"{text} This job had {len(gathering.job.ends):,} of its subnet's hosts." if gathering.job.is_dealt else text
