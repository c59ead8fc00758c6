"""The prediction and the exact rule, refereed by recordings of the real driver."""

import json

import pytest
from click.testing import CliRunner

from rdmacheck.cli.predict import predict as predict_command
from rdmacheck.errors import InputError
from rdmacheck.plan.workload import parse_size
from tests.unit.validation.evidence import RXE, add_transfer, port, recorded, run_of, worst

INEXPRESSIBLE = ("mcast", "pma", "pysock", "rping", "mckey", "rc_rnr", "ud_send_1025_over_mtu")


def cases(*, lossy):
    return [
        pytest.param(kernel, workload, id=f"{kernel}-{workload['name']}")
        for kernel in ("7.3", "6.12")
        for workload in recorded(kernel)
        if not workload["name"].startswith(INEXPRESSIBLE) and workload["name"].startswith("loss") == lossy
    ]


def options(params):
    fields = {name: params[name] for name in ("op", "size", "mtu", "ip")}
    return {"transport": params["transport"].lower(), "count": params["iters"], **fields}


def predict(*arguments):
    result = CliRunner().invoke(predict_command, [*arguments, "--format", "json"], catch_exceptions=False)
    return json.loads(result.stdout)


def replay(kernel, workload):
    """Judge the kernel's own counters and completions."""
    params, result = workload["params"], workload["result"]
    hosts = params["src"], params["dst"]
    run = run_of({host: port(f"rxe-{kernel}") for host in hosts})
    present = run.hosts[hosts[0]].ports[0].counters["hw_counters"].values
    growth = {host: {name: workload["deltas"][host].get(name, 0) for name in present} for host in hosts}
    completed = sum(wc["count"] for wc in result["send_wc"] if wc["status"] == 0)
    requester = {"completed": completed, "errors": {"retry_exc_err": 1} if completed < params["iters"] else {}}
    responder = {"verified": sum(wc["count"] for wc in result["recv_wc"])} if params["recvs_posted"] else {}
    add_transfer(run, *hosts, growth, (requester, responder), **options(params))
    return worst(run)


@pytest.mark.parametrize(("kernel", "workload"), cases(lossy=False))
def test_predict_gives_what_the_kernel_counted(kernel, workload):
    params = workload["params"]
    predicted = predict(*(f"--{name}={value}" for name, value in options(params).items()))
    sides = {params["src"]: [predicted["requester"]]}
    sides.setdefault(params["dst"], []).append(predicted["responder"])
    for host, flows in sides.items():
        counted = workload["deltas"][host]
        assert sum(flow["packets"] for flow in flows) == counted.get(RXE["tx_packets"], 0)
        if kernel == "7.3":
            assert sum(flow["bytes"] for flow in flows) == counted.get(RXE["tx_bytes"], 0)
    assert replay(kernel, workload).verdict == "pass"


@pytest.mark.parametrize(("kernel", "workload"), cases(lossy=True))
def test_recorded_loss_fails_with_the_packets_that_were_dropped(kernel, workload):
    result = replay(kernel, workload)
    assert (result.verdict, result.cause) == ("fail", "loss")
    assert result.details["lost_packets"] == workload["params"]["dropped"]


def test_a_datagram_larger_than_the_mtu_is_refused():
    assert predict("--transport=ud", "--size=1024")["requester"]["packets"] == 1
    for arguments in (["--size=1025"], ["--size=257", "--mtu=256"]):
        with pytest.raises(InputError, match="UD message is one packet"):
            predict("--transport=ud", *arguments)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--transport=uc", "--op=read"], "uc has no read"),
        (["--op=fetch_add", "--size=4"], "works on 8 bytes"),
        (["--size=3GiB"], "less than or equal to 2147483648"),
        (["--size=-1"], "is not a size"),
        (["--size=0.3K"], "not a whole number"),
        (["--count=0"], "count: it should be greater than or equal to 1"),
    ],
)
def test_an_impossible_workload_is_refused(arguments, complaint):
    with pytest.raises(InputError, match=complaint):
        predict(*arguments)


@pytest.mark.parametrize(
    ("text", "size"), [("0", 0), ("1GiB", 2**30), ("64 kib", 65536), ("4K", 4096), ("4kB", 4000), ("1.5MiB", 1572864)]
)
def test_sizes(text, size):
    assert parse_size(text) == size
