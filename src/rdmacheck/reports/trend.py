"""Earlier runs, each reduced to a few figures."""

from dataclasses import dataclass, field

from msgspec import Struct

from rdmacheck.evidence.snapshot import Time
from rdmacheck.reports.report import Report
from rdmacheck.results import Verdict
from rdmacheck.results.facts import lost_packets
from rdmacheck.scenarios.transfer.facts import Account

#: A night stores its summary, so this is the format of the whole nightly folder.
NIGHTLY_FORMAT = 1


class Fault(Struct):
    verdict: Verdict
    cause: str


class Summary(Struct, kw_only=True):
    """One run's place in a trend. A night stores its own, since judging a month of large runs again takes minutes."""

    format: int = NIGHTLY_FORMAT
    name: str
    started: Time | None
    verdict: Verdict
    hosts: int
    #: The hosts that failed or were unknown.
    faults: dict[str, Fault]
    #: None where no transfer was judged.
    lost_packets: int | None
    #: Bytes of payload in the transfers that passed.
    verified_bytes: int


@dataclass
class Trend:
    #: Oldest first, ending with the run that is reported.
    runs: list[Summary]
    #: Why each of the others could not be read.
    unreadable: list[str] = field(default_factory=list)
    #: How many were too old to show.
    older: int = 0

    def streak(self, host: str) -> int:
        """For how many runs in a row, up to this one, the host has been at fault."""
        return next((age for age, run in enumerate(reversed(self.runs)) if host not in run.faults), len(self.runs))


def summarise(report: Report) -> Summary:
    transfers = [each.result for each in report.observations if each.result.fact(Account)]
    passed = [result.require(Account) for result in transfers if result.verdict is Verdict.PASS]
    return Summary(
        name=report.path.resolve().name.encode(errors="backslashreplace").decode() if report.path else "",
        started=report.started,
        verdict=report.verdict,
        hosts=len(report.host_verdicts),
        faults={host: Fault(report.host_verdicts[host], cause.value) for host, cause in report.causes.items()},
        lost_packets=sum(map(lost_packets, transfers)) if transfers else None,
        verified_bytes=sum(account.predicted.total.payload for account in passed),
    )
