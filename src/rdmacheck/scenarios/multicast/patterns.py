"""What the complaints of all receivers have in common, where that clears each of them."""

from collections import Counter, defaultdict

from rdmacheck.results import Cause
from rdmacheck.scenarios.multicast.gathering import Gathering


class Patterns:
    def __init__(self, gathering: Gathering) -> None:
        #: By receiver, the senders that it did not hear once for each message.
        self.complaints: dict[int, dict[int, Cause]] = {}
        for end, cells in gathering.cells.items():
            wrong = {cell.sender: cell.symptom for cell in cells if cell.is_remote_member and not cell.is_right}
            if wrong := gathering.attendance.wrong_at(end) | wrong:
                self.complaints[end] = wrong
        self._counts = Counter(sender for wrong in self.complaints.values() for sender in wrong)
        self._sound_senders = gathering.sound_senders
        others = len(gathering.records) - 1
        #: Receivers that complain, and hear some sender well throughout.
        self._witnesses = {end for end, wrong in self.complaints.items() if len(wrong) < others}
        self._witnesses &= gathering.sound_receivers
        self.groups = _groups(gathering)
        self.flaky_senders = self._flaky_senders()

    def _flaky_senders(self) -> dict[int, Cause]:
        """Those that get through to some, and are all that several otherwise sound receivers complain of."""
        common = {sender for sender, count in self._counts.items() if count > 1}
        accusers: dict[int, list[Cause]] = defaultdict(list)
        for receiver in sorted(self._witnesses):
            if common.issuperset(self.complaints[receiver]):
                for sender, cause in self.complaints[receiver].items():
                    accusers[sender].append(cause)
        heard = (sender for sender in accusers if sender in self._sound_senders)
        return {sender: accusers[sender][0] for sender in heard if len(accusers[sender]) > 1}

    def lone_sender(self, receiver: int) -> int | None:
        """The sender of a path that is the only bad one of both its ends."""
        if receiver not in self._witnesses or len(self.complaints[receiver]) > 1:
            return None
        (sender,) = self.complaints[receiver]
        return sender if self._counts[sender] == 1 and sender in self._sound_senders else None


def _groups(gathering: Gathering) -> list[list[int]]:
    """Where the roll call falls apart into groups that hear only themselves. One host alone is no group."""
    by_unheard: dict[frozenset[int], list[int]] = defaultdict(list)
    for end in gathering.records:
        by_unheard[frozenset(gathering.attendance.wrong_at(end))].append(end)
    for unheard, group in by_unheard.items():
        if len(unheard) + len(group) != len(gathering.records):
            return []
    groups = list(by_unheard.values())
    return groups if sum(len(group) > 1 for group in groups) > 1 else []
