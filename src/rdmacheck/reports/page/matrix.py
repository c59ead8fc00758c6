"""Who reached whom: the node-by-node matrix."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from rdmacheck.checks.case import Observation
from rdmacheck.checks.scenario import scenario_of_check
from rdmacheck.reports.report import Report
from rdmacheck.results import Result, Verdict, overall

#: A matrix with more rows than this no longer fits a screen.
MOST_ROWS = 25


@dataclass(frozen=True)
class Cell:
    verdict: Verdict
    checks: int
    problems: int
    #: The worst result, unless all is well.
    worst: Result | None


@dataclass(frozen=True)
class Matrix:
    title: str
    #: The hosts of each row, which are those of each column too.
    blocks: list[list[str]]
    #: By row and column. A pair that exchanged nothing has no cell.
    cells: dict[tuple[int, int], Cell]

    @property
    def labels(self) -> list[str]:
        return [block[0] if len(block) == 1 else f"{block[0]} … {block[-1]}" for block in self.blocks]


def matrices_of(report: Report) -> list[Matrix]:
    """One of all hosts. For a large cluster, a close-up of the trouble and then an overview in blocks."""
    hosts = list(report.run.hosts) if report.run else []
    pairs = list(filter(_is_of_a_pair, report.observations))
    if not pairs:
        return []
    if len(hosts) <= MOST_ROWS:
        return [_matrix("", [[host] for host in hosts], pairs)]
    size = -(-len(hosts) // MOST_ROWS)
    blocks = [hosts[start : start + size] for start in range(0, len(hosts), size)]
    overview = _matrix(f"All {len(hosts):,} hosts, in blocks of {size:,}", blocks, pairs)
    troubled = _troubled(pairs)
    if not troubled:
        return [overview]
    shown = set(troubled[:MOST_ROWS])
    title = "Hosts with a problem, and their peers"
    if len(troubled) > MOST_ROWS:
        title += f": the first {MOST_ROWS} of {len(troubled):,}"
    return [_matrix(title, [[host] for host in hosts if host in shown], pairs), overview]


def _is_of_a_pair(observation: Observation) -> bool:
    scenario = scenario_of_check(observation.result.check)
    return scenario is not None and scenario.is_pairwise and len(observation.ends) == 2


def _troubled(pairs: list[Observation]) -> list[str]:
    bad = sorted((each for each in pairs if each.result.verdict.is_problem), key=lambda each: each.result.verdict.rank)
    return list(dict.fromkeys(end.host for each in bad for end in each.ends))


def _matrix(title: str, blocks: list[list[str]], pairs: list[Observation]) -> Matrix:
    index = {host: number for number, block in enumerate(blocks) for host in block}
    results: dict[tuple[int, int], list[Result]] = defaultdict(list)
    for each in pairs:
        source, destination = (end.host for end in each.ends)
        if source in index and destination in index:
            results[index[source], index[destination]].append(each.result)
    return Matrix(title, blocks, {place: _cell(found) for place, found in results.items()})


def _cell(results: Sequence[Result]) -> Cell:
    checked = [result for result in results if result.verdict is not Verdict.SKIP]
    problems = [result for result in checked if result.verdict.is_problem]
    worst = min(problems if checked else results, key=lambda result: result.verdict.rank, default=None)
    return Cell(overall(checked) if checked else Verdict.SKIP, len(checked), len(problems), worst)
