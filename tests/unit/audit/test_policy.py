import re
from pathlib import Path

import pytest

from rdmacheck.audit import audit, load_policy, parse_policy
from rdmacheck.errors import InputError
from rdmacheck.evidence.snapshot import assemble, failed_host
from tests.unit.audit.support import NOON, card, card_files, findings, fleet, host, judge, read_tree, with_cause

REPOSITORY = Path(__file__).parents[3]
WAIVER = {"reason": "new cable ordered", "expires": "2030-06-01"}


@pytest.fixture
def policy_file(tmp_path):
    def write(text, name="policy.yml"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("expect", "found"),
    [
        ({"ports": 1, "rate": "400 Gb/s", "firmware": ["28.40.*", "28.41.*"], "mtu": 4092}, set()),
        ({"ports": 2}, {("fail", "missing-ports"), ("warn", "inactive")}),
        ({"ports": 0}, {("warn", "extra-ports")}),
        ({"ports": 1, "rate": 800}, {("fail", "wrong-rate")}),
        ({"ports": 1, "rate": 200}, set()),
        ({"ports": 1, "firmware": "28.42.1000"}, {("fail", "wrong-firmware")}),
        ({"ports": 1, "mtu": 9000}, {("fail", "wrong-mtu")}),
        ({"devices": "link_layer:InfiniBand", "ports": 1}, {("warn", "inactive")}),
        ({"devices": "driver:efa", "rate": 100}, {("fail", "missing-ports"), ("warn", "inactive")}),
    ],
)
def test_expectations_and_an_unused_port(expect, found):
    devices = {"mlx5_0": card(), "mlx5_1": card(state="DOWN", rate=10.0, link_layer="Ethernet")}
    assert findings(judge(devices, policy={"expect": expect})) == found


def test_what_cannot_be_read_does_not_meet_an_expectation():
    results = judge(card(rate=None, firmware=None), policy={"expect": {"rate": 400, "firmware": "28.*"}})
    assert findings(results) == {("unknown", "no-rate"), ("unknown", "no-firmware")}


@pytest.mark.parametrize("expect", [{"firmware": "99.99"}, {"rate": 800}, {"pcie": {"width": 16, "speed": 32}}])
def test_what_a_software_device_lacks_is_a_skip_that_says_so(expect):
    result = with_cause(judge(card(emulated="erdma"), policy={"expect": expect}), "unsupported")
    assert (result.check, result.verdict, "was not applied" in result.message) == ("expect", "skip", True)
    assert {r.verdict for r in judge(card(), policy={"expect": expect}) if r.check == "expect"} <= {"fail", "unknown"}


@pytest.mark.parametrize(
    ("options", "expect", "found"),
    [
        ({"include": ("mlx5_0",)}, {"ports": 3}, ("warn", "not-audited")),
        ({"include": ("mlx5_0",)}, {"devices": "mlx5_1", "rate": 400}, ("warn", "not-audited")),
        ({"include": ("mlx5_0",)}, {"devices": "link_layer:InfiniBand", "ports": 3}, ("warn", "not-audited")),
        ({"exclude": ("mlx5_2", "vf")}, {"ports": 3}, ("unknown", "not-audited")),
        ({"include": ("mlx5_0",)}, {"ports": 4}, ("fail", "missing-ports")),
        ({"exclude": ("vf",)}, {"ports": 4}, ("fail", "missing-ports")),
        ({"exclude": ("mlx5_2",)}, {"devices": ["mlx5_[01]", "mlx5_7"], "ports": 3}, ("fail", "missing-ports")),
    ],
)
def test_ports_fail_only_if_the_devices_left_out_cannot_make_up_the_number(tmp_path, options, expect, found):
    files = card_files() | card_files("mlx5_1") | card_files("mlx5_2") | card_files("mlx5_9", device__physfn="")
    assert findings(audit(read_tree(tmp_path, files, **options), policy=parse_policy({"expect": expect}))) == {found}


def test_a_port_that_is_down_among_those_included_leaves_their_number_unknown(tmp_path):
    snapshot = read_tree(tmp_path, card_files(ports__1__state="1: DOWN") | card_files("ib9"), include=("mlx5_0",))
    assert ("unknown", "not-audited") in findings(audit(snapshot, policy=parse_policy({"expect": {"ports": 1}})))


def test_each_group_has_its_own_expectations():
    snapshot = fleet(gpu1=host(groups=["gpu"]), store1=host(groups=["storage"]))
    policy = parse_policy({"expect": {"ports": 1}, "groups": {"gpu": {"expect": {"ports": 8}}}})
    assert with_cause(audit(snapshot, policy=policy), "missing-ports").host == "gpu1"
    assert findings(audit(assemble({"gpu1": host()}), policy=policy)) == {("unknown", "no-groups")}


def test_a_policy_file_overrides_the_inventorys():
    snapshot = fleet(gpu1=host(card(symbol_error=50), policy={"limits": {"symbol_error": {"max": 10}}}))
    assert findings(audit(snapshot)) == {("fail", "over-limit")}
    assert findings(audit(snapshot, policy=parse_policy({"limits": {"SymbolErrorCounter": {"max": 50}}}))) == set()


def test_limits_per_hour_replace_the_default_and_can_judge_congestion():
    policy = {"limits": {"symbol_error": {"per_hour": 1000}, "port_xmit_wait": {"per_hour": 5}}}
    assert findings(judge(card(symbol_error=900), card(), policy)) == {("warn", "growing")}
    assert findings(judge(card(port_xmit_wait=6), card(), policy)) == {("fail", "growing")}


def test_no_limit_excuses_saturation():
    policy = {"limits": {"symbol_error": {"max": 10**6}}}
    assert findings(judge(card(symbol_error=65535), policy=policy)) == {("fail", "saturated")}


@pytest.mark.parametrize(
    ("scope", "verdict"),
    [
        ({"hosts": "gpu[1-4]", "devices": "mlx5_*", "port": 1, "counter": "symbol_error", "check": "errors"}, "warn"),
        ({"expires": "2030-05-31"}, "fail"),
        ({"hosts": "gpu[2-4]"}, "fail"),
        ({"devices": "mlx5_1"}, "fail"),
        ({"port": 2}, "fail"),
        ({"counter": "link_downed"}, "fail"),
        ({"check": "link"}, "fail"),
    ],
)
def test_a_waiver_covers_only_what_it_names_until_it_expires(scope, verdict):
    assert findings(judge(card(symbol_error=65535), policy={"waivers": [WAIVER | scope]})) == {(verdict, "saturated")}


def test_a_waiver_shows_its_reason_before_and_after_it_expires():
    for expires, note in (("2030-06-01", "Waived until"), ("2030-01-01", "Its waiver expired on")):
        result = judge(card(link_downed=255), policy={"waivers": [WAIVER | {"expires": expires}]})[0]
        assert result.message.endswith(f"{note} {expires}: new cable ordered")


def test_a_dead_host_and_a_vanished_device_can_be_waived():
    policy = parse_policy({"waivers": [WAIVER | {"hosts": "a"}, WAIVER | {"devices": "mlx5_0"}]})
    results = audit(fleet(a=failed_host("down"), b=host({})), fleet(a=host(), b=host()), policy, NOON)
    assert findings(results) == {("warn", "host-down"), ("warn", "vanished")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("expect: {ports: !!bool maybe}", "line 1: this is not a !!bool"),
        pytest.param("expect: {ports: 0x" + "f" * 20_000 + "}", "more than 100 characters", id="long number"),
        pytest.param(f"waivers: [&a {'x' * 20_000}{', *a' * 4000}]", "aliases stand for more", id="long aliases"),
        ("limts: {}", "line 1: limts: unknown key 'limts'; did you mean 'limits'?"),
        ("groups:\n  gpu:\n    expect:\n      ports: 8\n      rte: 4", "line 5: groups.gpu.expect[0].rte: unknown key"),
        ("limits:\n  link_downed: {max: 1}\n  symbol_eror: {max: 1}", "line 3: limits.symbol_eror: no driver"),
        ("limits: {SymbolErrCounter: {max: 1}}", "did you mean 'SymbolErrorCounter'?"),
        ("limits: {symbol_error: 5}", "give `max`, `per_hour` or both"),
        ("limits: {symbol_error: {per_hour: .nan}}", "limits.symbol_error.per_hour: Input should be a finite number"),
        ("limits: {symbol_error: {max: -1}}", "greater than or equal to 0"),
        ("groups: {gpus: {}}", "groups.gpus: the inventory has no such group; did you mean 'gpu'?"),
        ("expect: {firmware: 1.70}", "put the version in quotes"),
        ("expect: {devices: 'drivr:mlx5'}", "must be a name, vf, or start with"),
        ("waivers:\n- reason: x", "line 2: waivers[0].expires: this key is needed"),
        ("waivers: [{reason: ' ', expires: 2030-01-01}]", "waivers[0].reason"),
        ("waivers: [{reason: x, expires: 01/02/2030}]", "is not a date written as YYYY-MM-DD"),
        ("waivers: [{reason: x, expires: 2030-01-01, counter: link_downd}]", "did you mean 'link_downed'?"),
        ("format: 2", "reads policy format 1 only"),
        ("\n", "the policy is empty"),
        ("- a", "keys with values are needed"),
        (
            "# mine\nSymbolErrorCountr=10",
            "line 2: unknown counter 'SymbolErrorCountr'; did you mean 'SymbolErrorCounter'?",
        ),
        ("PortRcvErrors=09", "line 1: '09' is not a decimal, hex (0x10) or octal (010) number"),
        ("PortRcvErrors=1\nVL15Dropped", "line 2: expected Name=value"),
    ],
)
def test_a_mistake_is_an_error_with_its_place(policy_file, text, message):
    with pytest.raises(InputError, match=r"policy\.yml: .*" + re.escape(message)):
        audit(fleet(gpu1=host(groups=["gpu"])), policy=load_policy(policy_file(text)))


def test_a_mistake_in_the_inventory_names_the_host():
    with pytest.raises(InputError, match="the variable rdmacheck_policy of gpu1: expct: unknown key"):
        audit(fleet(gpu1=host(policy={"expct": {}})))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "line", ["SymbolErrorCounter=16", "SymbolErrorCounter=0x10", " symbolerrorcounter = 020 # why"]
)
def test_a_threshold_fails_a_lifetime_value_that_is_strictly_greater(policy_file, line, encoding):
    policy = load_policy(policy_file(f"# site\r\n\r\n#PortXmitWait=1\r\n{line}\r\n".encode(encoding), "thresholds"))
    assert findings(audit(fleet(a=host(card(symbol_error=16, port_xmit_wait=2))), policy=policy)) == set()
    assert findings(audit(fleet(a=host(card(symbol_error=17))), policy=policy)) == {("fail", "over-limit")}


def test_the_documented_policies_are_valid(policy_file):
    blocks = re.findall(r"```(?:yaml|ini)\n(.*?)```", (REPOSITORY / "docs/policy.md").read_text(), re.DOTALL)
    assert len(blocks) >= 2
    for block in blocks:
        policy = load_policy(policy_file(block))
        assert findings(audit(fleet(gpu1=host(card(symbol_error=9999), groups=["gpu", "storage"])), policy=policy))
