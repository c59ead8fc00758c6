"""The real driver referees the emulator: side by side on the same workloads, and on one bridge with it."""

import random

from rdmacheck.plan.workload import ATOMICS, OPERATIONS
from tests.kernel.support import LONG_ACK_TIMEOUT, TRANSFERS_ONLY, Validation, assert_exact_to_the_byte

SEED = 4791
MTUS = (256, 512, 1024, 2048, 4096)
KINDS = [(transport, op, ip) for transport, ops in OPERATIONS.items() for op in ops for ip in (4, 6)]
# RC asks for an acknowledgement on every 66th packet of a message.
ACK_INTERVAL = 66
MOST_PACKETS = 300


def random_workloads(count):
    """Every kind in turn, and for each kind every class of size in turn."""
    rng = random.Random(SEED)
    workloads = []
    for index in range(count):
        turn, kind = divmod(index, len(KINDS))
        transport, op, ip = KINDS[kind]
        mtu = rng.choice(MTUS)
        sizes = [ACK_INTERVAL * mtu, ACK_INTERVAL * mtu + 1, mtu, mtu + 1, rng.randint(0, 4), mtu - 1]
        sizes += [rng.choice((65, 131, 132)) * mtu + rng.randint(0, 1), rng.randint(0, 8 * mtu)]
        size = sizes[turn % len(sizes)]
        if op in ATOMICS:
            size = 8
        elif transport == "ud" and size > mtu:
            size = rng.randint(0, mtu)
        messages = rng.randint(1, min(20, MOST_PACKETS // (size // mtu + 1)))
        workloads.append({"transport": transport, "op": op, "ip": ip, "mtu": mtu, "size": size, "count": messages})
    return workloads


def counter_deltas(lab, nodes, workloads):
    plan = {"topology": "sample", "sample": 1, "workloads": workloads, **TRANSFERS_ONLY, **LONG_ACK_TIMEOUT}
    validation = Validation(lab, nodes, **plan)
    validation.assert_passed()
    results = [result["details"] for result in validation.of("accounting")]
    assert [details["workload"] for details in results] == workloads
    assert all(details["deltas"]["requester"] and details["deltas"]["responder"] for details in results)
    return [(details["workload"], details["deltas"]) for details in results]


def test_the_workloads_cover_every_kind_and_boundary():
    workloads = random_workloads(200)
    assert {(w["transport"], w["op"], w["ip"]) for w in workloads} == set(KINDS)
    assert {w["mtu"] for w in workloads} == set(MTUS)
    for kind in (kind for kind in KINDS if kind[1] not in ATOMICS):
        shapes = {divmod(w["size"], w["mtu"]) for w in workloads if (w["transport"], w["op"], w["ip"]) == kind}
        assert shapes >= ({(1, 0)} if kind[0] == "ud" else {(1, 0), (1, 1), (66, 0), (66, 1)})
    assert any(w["size"] == 0 for w in workloads)


def test_every_counter_moves_alike_over_200_workloads(new_lab):
    workloads = random_workloads(200)
    emulated = counter_deltas(new_lab, ["node5", "node6"], workloads)
    assert emulated == counter_deltas(new_lab, ["node1", "node2"], workloads)


def test_every_counter_moves_alike_on_6_12(old_lab):
    workloads = random_workloads(2 * len(KINDS))
    emulated = counter_deltas(old_lab, ["node4", "node5"], workloads)
    assert emulated == counter_deltas(old_lab, ["node2", "node3"], workloads)


def test_an_emulator_and_a_kernel_exchange_everything_in_both_directions(new_lab):
    sizes = {"rc": 70 * 1024 + 1, "uc": 5001, "ud": 1021}
    workloads = [
        {"transport": transport, "op": op, "ip": ip, "mtu": 1024, "count": 3}
        | ({} if op in ATOMICS else {"size": sizes[transport]})
        for transport, op, ip in KINDS
    ]
    validation = Validation(new_lab, ["node1", "node5"], workloads=workloads, **LONG_ACK_TIMEOUT)
    validation.assert_passed()
    assert_exact_to_the_byte(validation.of("accounting"))
    for source in "node1", "node5":
        sent = [r["details"]["workload"] for r in validation.of("accounting") if r["details"]["from"] == source]
        assert [(w["transport"], w["op"], w["ip"]) for w in sent] == KINDS
    assert [result["verdict"] for result in validation.of("multicast")] == ["pass"] * 4
    for result in validation.of("multicast"):
        heard = {cell["sender"] for cell in result["details"]["queue_pairs"] if cell["distinct"]}
        assert heard == {"node1", "node5"}
    assert [result["verdict"] for result in validation.of("pma")] == ["pass"] * 2
