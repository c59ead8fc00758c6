"""The mark that a report puts on a finding, once it has been held against an earlier run."""

from dataclasses import replace

from rdmacheck.results.result import Fact, Result


class Standing(Fact, frozen=True):
    #: `new` or `continuing`.
    status: str

    def mark(self, finding: Result) -> Result:
        return replace(finding, facts=(*finding.facts, self))
