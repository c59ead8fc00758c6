"""Who is in a multicast group, phase by phase.

Between them the phases make every host a remote receiver, have non-members beside members and on a host of their
own, and have members leave. Several senders let the check tell a deaf receiver from a mute sender.
"""

from collections.abc import Sequence

from rdmacheck.evidence.run import Phase

_BOTH, _FIRST, _NEITHER = (True, True), (True, False), (False, False)


def multicast_phases(behaviours: Sequence[str]) -> list[Phase]:
    count = len(behaviours)
    last = count - 1
    # Under the proposed behaviour attaching must be enough, so the agent does not help by joining the IP group.
    usual_joins = [behaviour == "linux" for behaviour in behaviours]

    def phase(name: str, sender: int, attached: list[tuple[bool, bool]], joins: list[bool] = usual_joins) -> Phase:
        return Phase(name, sender, attached, joins)

    phases = [phase("some have joined", 0, [_BOTH, *[_FIRST] * (count - 2), _NEITHER][:count])]
    phases += [phase("all have joined", sender, [_BOTH] * count) for sender in sorted({last, min(1, last)} - {0})]
    if not all(usual_joins):
        # The IP stack loops a copy back once the group is joined, which must not give members a second one.
        phases.append(phase("the IP group is joined too", 0, [_BOTH] * count, [True] * count))
    if count == 2:
        phases.append(phase("second queue pairs have left", 0, [_FIRST] * count))
    phases.append(phase("some have left", 0, [*[_FIRST] * last, _NEITHER]))
    return phases


def named_phases(behaviours: Sequence[str], senders: Sequence[int], members: Sequence[int]) -> list[Phase]:
    """Each sender sends to the members, and then the first sends once they have left."""
    joins = [behaviour == "linux" for behaviour in behaviours]
    attached = [_NEITHER] * len(behaviours)
    for member in members:
        attached[member] = _BOTH
    phases = [Phase("the members have joined", sender, attached, joins) for sender in senders]
    return [*phases, Phase("all have left", senders[0], [_NEITHER] * len(behaviours), joins)]
