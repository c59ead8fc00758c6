"""Who heard whom in a multicast roll call, where every host sends one message to all."""

from collections import Counter

from rdmacheck.evidence.run import Record
from rdmacheck.results import Cause


class Attendance:
    """Built from the exceptions alone, so that a sound cluster costs no work for each pair."""

    def __init__(self, records: dict[int, Record]) -> None:
        """What an end sent is left out unless it took part to the finish."""
        calls = {end: record.roll_call for end, record in records.items() if record.roll_call and not record.errors}
        #: By receiver, then by sender.
        self._wrong: dict[int, dict[int, Cause]] = {}
        complaints: Counter[int] = Counter()
        for end, call in calls.items():
            wrong = dict.fromkeys(call.repeated, Cause.MULTICAST_DUPLICATE)
            wrong |= dict.fromkeys(call.missed, Cause.MULTICAST_DROP)
            self._wrong[end] = {sender: cause for sender, cause in wrong.items() if sender in calls}
            complaints.update(self._wrong[end].keys())
        others = len(calls) - 1
        #: Those that at least one other end heard once, and those that heard at least one other end once.
        self.sound_senders = {end for end in calls if complaints[end] < others}
        self.sound_receivers = {end for end in calls if len(self._wrong[end]) < others}

    def wrong_at(self, receiver: int) -> dict[int, Cause]:
        return self._wrong.get(receiver, {})

    def misheard_by(self, receiver: int) -> dict[int, Cause]:
        """The senders that others heard well and this receiver did not."""
        return {sender: cause for sender, cause in self.wrong_at(receiver).items() if sender in self.sound_senders}

    def unexplained_at(self, receiver: int) -> Cause | None:
        """What went wrong here that no bad sender accounts for."""
        for sender, cause in self.wrong_at(receiver).items():
            if not self.fault_of_sender(sender):
                return cause
        return None

    def fault_of_sender(self, sender: int) -> Cause | None:
        """What is wrong with a sender that nobody heard well, if any of them hears others."""
        if sender in self.sound_senders or sender not in self._wrong:
            return None
        if witnesses := self.sound_receivers - {sender}:
            return self._wrong[min(witnesses)][sender]
        return None
