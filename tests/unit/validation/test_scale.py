"""No host's part of a validation grows with the fleet."""

import random
from collections import Counter

import pytest

from rdmacheck.evidence.ports import ports_of
from rdmacheck.plan import Plan, parse_plan
from rdmacheck.topology.partners import Partners
from rdmacheck.validation.retest import schedule_retests
from rdmacheck.validation.schedule import deadline_for, schedule
from rdmacheck.validation.session import Session
from tests.unit.validation.evidence import add_transfer, on_subnet, port, run_of
from tests.unit.validation.stand_in import StandInFleet, load_of


def handed_out(folder, hosts, leaf_size):
    fleet, session = StandInFleet(hosts, 1, leaf_size), Session(folder / str(hosts))
    session.begin(Plan(), fleet.hosts, "test")
    session.start(fleet)
    jobs = session.schedule()
    session.submit(fleet)
    assert list(fleet.shares) == fleet.hosts
    shares, load = fleet.shares.values(), load_of(jobs)
    return {
        "bytes": max(share.bytes for share in shares),
        "jobs": max(share.jobs for share in shares),
        "peers": max(share.peers for share in shares),
        "chain": load.longest_chain,
        "deadline": deadline_for(Plan(), jobs),
    }


@pytest.mark.parametrize("leaf_size", [None, 32], ids=["flat", "routed"])
def test_the_largest_share_does_not_grow_with_the_fleet(tmp_path, leaf_size):
    small, large = (handed_out(tmp_path, hosts, leaf_size) for hosts in (128, 512))
    # Job numbers get longer, and in a small fleet a host's peers in different jobs are more often the same.
    assert large == pytest.approx(small, rel=0.1)


def busiest_port(ports):
    jobs, _ = schedule(parse_plan({"workloads": [], "multicast": [], "pma": False, "paths": True}), run_of(ports))
    return load_of(jobs).on_busiest_port


def test_a_port_alone_in_its_subnet_is_not_probed_from_the_whole_fleet():
    small, large = ({f"n{n}": port(**on_subnet(n == 0)) for n in range(hosts)} for hosts in (50, 200))
    assert busiest_port(small) == busiest_port(large)


def test_the_leaves_of_a_routed_rail_do_not_all_probe_the_same_ports_of_a_flat_one():
    def fleet(hosts):
        return {f"n{n}": [port(**on_subnet(0)), port(device="rxe1", **on_subnet(1 + n // 4))] for n in range(hosts)}

    assert busiest_port(fleet(200)) <= busiest_port(fleet(52))


def test_retests_do_not_all_queue_for_the_only_sound_ports():
    run = run_of({f"n{number}": port() for number in range(202)})
    add_transfer(run, "n200", "n201")
    for number in range(0, 200, 2):
        add_transfer(run, f"n{number}", f"n{number + 1}", ends=({"completed": 0, "errors": {"retry_exceeded": 1}}, {}))
    retests = [job for job in schedule_retests(Plan(), run) if job.retest_of]
    assert len({job.retest_of for job in retests}) == 200
    assert load_of(retests).on_busiest_port == 2 * 32


@pytest.mark.parametrize("seed", range(20))
def test_the_partner_is_the_one_that_weighing_every_port_would_give(seed):
    dice = random.Random(seed)
    surveys = {f"n{number}": port(**on_subnet(dice.randrange(3))) for number in range(dice.randint(1, 12))}
    rail, uses = list(ports_of(run_of(surveys)).values()), Counter()
    doubts = {each: ((dice.randrange(2),), (dice.randrange(2),)) for each in rail}
    partners = Partners(rail, 4, doubts.__getitem__, uses)
    for suspect in rail * 2:
        shunned = {each.id for each in rail if dice.random() < 0.4}
        weights = {
            each: (each.id in shunned, graver, each.subnet(4) != suspect.subnet(4), lighter, uses[each.id])
            for each, (graver, lighter) in doubts.items()
            if each is not suspect
        }
        assert partners.choose(suspect, shunned) is min(weights, key=weights.get, default=suspect)
