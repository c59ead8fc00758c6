"""The figures behind a result of `paths`."""

from rdmacheck.results import Fact, Result


class Coverage(Fact, frozen=True):
    pairs: int
    probed_pairs: list[tuple[str, str]]
    #: The pairs of ports on one rail that were probed, and all that there are.
    rail_pairs_probed: int
    rail_pairs: int
    flows: int
    datagrams: int
    links_crossed: int
    links_known: int
    #: Flows between leaves whose route is not known in full.
    untraced_flows: int
    #: The switches above the leaves that flows were traced through.
    spines: list[str]
    #: Named in the plan, and on no flow's route.
    unmet_switches: list[str]
    #: No topology.conf tells which spines these should reach.
    leaves_of_unknown_uplinks: list[str]


class FailedFlows(Fact, frozen=True):
    failed_flows: int
    flows: int
    lost_datagrams: int
    datagrams: int
    failed_pairs: int


class Candidates(Fact, frozen=True):
    """Places that the evidence cannot tell apart."""

    candidates: list[str]

    def topic(self, result: Result) -> str:
        return str(sorted(self.candidates))

    def suspects(self) -> list[str]:
        return self.candidates


class Split(Fact, frozen=True):
    #: The hosts of each side.
    groups: list[list[str]]

    def topic(self, result: Result) -> str:
        return str(sorted(map(sorted, self.groups)))

    def suspects(self) -> list[str]:
        return [host for group in self.groups for host in group]
