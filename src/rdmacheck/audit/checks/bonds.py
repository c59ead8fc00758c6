"""Judge a bond's members. Its port stays active, at the same rate, for as long as one of them has a link."""

from collections.abc import Iterator

from rdmacheck.audit.card import AuditedPort
from rdmacheck.evidence.snapshot import Bond
from rdmacheck.results import Cause, Result, Verdict
from rdmacheck.support.text import counted, listed


def check_bond(port: AuditedPort, before: AuditedPort | None, *, is_spare: bool) -> Iterator[Result]:
    """A member that was lost since the baseline fails, unless the policy can do without the port. Others warn."""
    bond = port.stored.bond
    if bond is None or not port.is_active:
        return
    loss = Verdict.WARN if is_spare else Verdict.FAIL
    if gone := _gone(bond, before):
        text = f"{listed(gone)} left the bond {bond.name} since the baseline. Check lspci and the kernel log."
        yield port.subject.result("link", loss, Cause.VANISHED, text)
    elif len(bond.members) == 1:
        text = f"the bond {bond.name} has only one member, {bond.members[0]}. Check whether another is missing."
        yield port.subject.result("link", Verdict.WARN, Cause.BOND_DEGRADED, text)
    for member in bond.members:
        if finding := _judge_member(port, before, bond, member, loss):
            yield finding
    yield from _unaggregated(port, bond)


def _is_up(port: AuditedPort | None, member: str) -> bool | None:
    if port is None or member not in port.interfaces:
        return None
    return port.interfaces[member].up


def _gone(bond: Bond, before: AuditedPort | None) -> list[str]:
    """Members that only changed their names are not gone."""
    earlier = before.stored.bond if before else None
    if earlier is None or len(bond.members) >= len(earlier.members):
        return []
    return [member for member in earlier.members if member not in bond.members]


def _judge_member(
    port: AuditedPort, before: AuditedPort | None, bond: Bond, member: str, loss: Verdict
) -> Result | None:
    is_up, who = _is_up(port, member), f"{member}, a member of the bond {bond.name},"
    if is_up:
        return None
    if is_up is None:
        return port.subject.result("link", Verdict.WARN, Cause.NO_STATE, f"the state of {who} cannot be read.")
    advice = "Check its cable and its switch port."
    if _is_up(before, member):
        return port.subject.result("link", loss, Cause.LINK_DOWN, f"{who} is down and was up in the baseline. {advice}")
    return port.subject.result("link", Verdict.WARN, Cause.BOND_DEGRADED, f"{who} is down. {advice}")


def _unaggregated(port: AuditedPort, bond: Bond) -> Iterator[Result]:
    linked = sum(bool(_is_up(port, member)) for member in bond.members)
    if bond.aggregated is not None and bond.aggregated < linked:
        text = (
            f"the bond {bond.name} has {counted(linked, 'member')} with a link, and LACP uses {bond.aggregated}."
            " Check the switch's port channel."
        )
        yield port.subject.result("link", Verdict.WARN, Cause.BOND_DEGRADED, text)
