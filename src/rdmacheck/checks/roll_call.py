"""Who heard whom in a multicast roll call, where every host sends one message to all."""

from collections import Counter

from rdmacheck.checks.case import Cause
from rdmacheck.evidence.run import RollCall


class Attendance:
    """Built from the exceptions alone, so that a sound cluster costs no work for each pair."""

    def __init__(self, calls: dict[int, RollCall]) -> None:
        """`calls` has the ends that took part to the finish. What any other sent is left out."""
        self._wrong = {
            end: {
                sender: cause
                for senders, cause in ((call.repeated, Cause.MULTICAST_DUPLICATE), (call.missed, Cause.MULTICAST_DROP))
                for sender in senders
                if sender in calls
            }
            for end, call in calls.items()
        }
        others = len(calls) - 1
        complaints = Counter(sender for wrong in self._wrong.values() for sender in wrong)
        #: Those that at least one other end heard once, and those that heard at least one other end once.
        self.sound_senders = {end for end in calls if complaints[end] < others}
        self.sound_receivers = {end for end, wrong in self._wrong.items() if len(wrong) < others}

    def misheard_by(self, receiver: int) -> dict[int, Cause]:
        """The senders that others heard well and this receiver did not."""
        return {
            sender: cause for sender, cause in self._wrong.get(receiver, {}).items() if sender in self.sound_senders
        }

    def unexplained_at(self, receiver: int) -> Cause | None:
        """What went wrong here that no bad sender accounts for."""
        wrong = self._wrong.get(receiver, {})
        return next((cause for sender, cause in wrong.items() if not self.fault_of_sender(sender)), None)

    def fault_of_sender(self, sender: int) -> Cause | None:
        """What is wrong with a sender that nobody heard well, if any of them hears others."""
        if sender in self.sound_senders or sender not in self._wrong:
            return None
        witness = min(self.sound_receivers - {sender}, default=None)
        return None if witness is None else self._wrong[witness][sender]
