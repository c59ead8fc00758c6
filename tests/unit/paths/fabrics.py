"""The evidence that a leaf-and-spine fabric with faults would give, for the jobs that the product schedules."""

import random
from dataclasses import dataclass

from rdmacheck.checks.judge import judge
from rdmacheck.evidence.run import Gid, Record
from rdmacheck.plan import parse_plan
from rdmacheck.validation.schedule import schedule
from tests.unit.validation.evidence import port, run_of, up

ONLY_PATHS = {"workloads": [], "multicast": [], "pma": False}


@dataclass
class Clos:
    """With no leaves, each rail is one subnet and no route joins them."""

    nodes: int = 16
    rails: int = 4
    leaves: int = 2
    spines: int = 4
    has_names: bool = True
    is_traced: bool = True
    loss: float = 0.02

    def leaf(self, end):
        block = (int(end.host.removeprefix("node")) - 1) * self.leaves // self.nodes
        return int(end.device.removeprefix("mlx5_")) * (self.leaves or 1) + block + 1

    def survey(self, node, rail):
        leaf = rail * (self.leaves or 1) + (node - 1) * self.leaves // self.nodes + 1
        gid = Gid(f"::ffff:10.77.{leaf}.{node % 250}", 1, subnet=f"10.77.{leaf}.0/24")
        return port("mlx5", f"mlx5_{rail}", gids={"4": gid})

    def planned(self, paths=True):
        """A run with its jobs, and no records yet."""
        plan = parse_plan({**ONLY_PATHS, "paths": paths})
        nodes = range(1, self.nodes + 1)
        ports = {f"node{node}": [self.survey(node, rail) for rail in range(self.rails)] for node in nodes}
        run = run_of(ports, plan.to_json())
        run.jobs, run.omissions = schedule(plan, run)
        return run

    def run(self, faults, seed=0, paths=True):
        """`faults` gives a cause for each place: a port's `node1 mlx5_0/1`, a switch, a link, or a set of two hosts."""
        run = self.planned(paths)
        self.record(run, run.jobs, faults, seed)
        return run

    def record(self, run, jobs, faults, seed=0):
        dice = random.Random(seed)
        for job in jobs:
            ways = [self._send(job, *ends, faults, dice) for ends in (job.ends, job.ends[::-1])]
            if job.may_be_apart and not any(any(arrived["small"]) for arrived, _ in ways):
                # Nodes then try neither ordinary UDP nor traces.
                ways = [(arrived | {"plain_udp": None}, {}) for arrived, _ in ways]
            for index, end in enumerate(job.ends):
                (_, traced), (arrived, _) = ways[index], ways[1 - index]
                run.hosts[end.host].records.append(Record(job.id, index, up(), own=arrived | traced))

    def _send(self, job, source, destination, faults, dice):
        arrived, traced = {"small": [], "large": [], "plain_udp": True}, {"hops": [], "names": {}}
        for _ in range(job.flows):
            steps = self._steps(source, destination, faults, dice)
            causes = [faults.get(place) for place, _ in steps]
            if not self.leaves and job.may_be_apart:
                causes = ["blocked-port"]
            arrived["small"].append(self._survivors(job.small_count, causes, ["blocked-port"], dice))
            arrived["large"].append(self._survivors(job.large_count, causes, ["blocked-port", "mtu-mismatch"], dice))
            reached = steps[: causes.index("blocked-port") + 1] if "blocked-port" in causes else steps
            routers = {address: place for place, address in reached if address and self.is_traced and job.is_routed}
            traced["hops"].append(list(routers))
            traced["names"] |= routers if self.has_names else {}
        return arrived, traced

    def _steps(self, source, destination, faults, dice):
        """Each place on the way, with the address that it answers a trace from."""
        first, last = self.leaf(source), self.leaf(destination)
        arrival = [(frozenset((source.host, destination.host)), None), (str(destination), None)]
        if first == last or not self.leaves:
            return [(f"leaf{first}", None), *arrival]
        spine = dice.choice([each for each in range(1, self.spines + 1) if self._is_up(each, first, last, faults)])
        return [
            (f"leaf{first}", f"10.77.{first}.254"),
            (f"leaf{first} <-> spine{spine}", None),
            (f"spine{spine}", f"10.{100 + spine}.{first}.1"),
            (f"leaf{last} <-> spine{spine}", None),
            (f"leaf{last}", f"10.{100 + spine}.{last}.2"),
            *arrival,
        ]

    def _is_up(self, spine, first, last, faults):
        places = (f"spine{spine}", f"leaf{first} <-> spine{spine}", f"leaf{last} <-> spine{spine}")
        return "link-down" not in map(faults.get, places)

    def _survivors(self, count, causes, fatal, dice):
        if any(cause in fatal for cause in causes):
            return 0
        for _ in range(causes.count("loss")):
            count = sum(dice.random() >= self.loss for _ in range(count))
        return count


def flat(nodes):
    return Clos(nodes, rails=1, leaves=0)


def problems(run):
    return [result for result in judge(run).results if result.verdict.is_problem]


def located(run):
    """By place, the cause of each finding."""
    found = problems(run)
    places = {result.place and str(result.place): result.cause for result in found}
    assert len(places) == len(found), [result.message for result in found]
    return places
