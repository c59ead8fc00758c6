"""Open or close the RoCE port in whichever firewall runs: firewalld, ufw, or plain nftables."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from .link_host import ROCE_PORT, LinkError, Step, command_step, find_program, run

_PORT = f"{ROCE_PORT}/udp"


class FirewallPlan(NamedTuple):
    steps: list[Step]
    # firewalld and ufw remember their rules; nftables needs these again after a reboot.
    boot_commands: list[list[str]]


def firewall_plan(name: str, netdev: str, wanted: bool) -> FirewallPlan:
    if run("firewall-cmd", "--state", check=False).strip() == "running":
        return FirewallPlan(_firewalld_steps(netdev, wanted), [])
    status = run("ufw", "status", check=False)
    if status.startswith("Status: active"):
        return FirewallPlan(_ufw_steps(status, netdev, wanted), [])
    if wanted and any(_iptables_filters(program) for program in ("iptables", "ip6tables")):
        raise _iptables_refusal(netdev)
    ruleset = run("nft", "--json", "list", "ruleset") if find_program("nft") else ""
    return nftables_plan(json.loads(ruleset)["nftables"] if ruleset else [], name, netdev, wanted)


def _iptables_filters(program: str) -> bool:
    return run(program, "--list-rules", "INPUT", check=False).strip() not in ("", "-P INPUT ACCEPT")


def _iptables_refusal(netdev: str) -> LinkError:
    return LinkError(
        f"iptables manages this host's firewall, and would not keep our rule. Allow UDP {ROCE_PORT} "
        f"on {netdev} in its configuration, and do not ask for the firewall to be opened."
    )


def _firewalld_steps(netdev: str, wanted: bool) -> list[Step]:
    zone = run("firewall-cmd", f"--get-zone-of-interface={netdev}", check=False).strip()
    zone = zone or run("firewall-cmd", "--get-default-zone").strip()
    steps = []
    for when, scope in ("now", []), ("for good", ["--permanent"]):
        command = ["firewall-cmd", *scope, f"--zone={zone}"]
        if (run(*command, f"--query-port={_PORT}", check=False).strip() == "yes") != wanted:
            description = f"{'open' if wanted else 'close'} {_PORT} in firewalld's zone {zone} {when}"
            steps.append(command_step(description, *command, f"--{'add' if wanted else 'remove'}-port={_PORT}"))
    return steps


def _ufw_steps(status: str, netdev: str, wanted: bool) -> list[Step]:
    if any(line.split()[:4] == [_PORT, "on", netdev, "ALLOW"] for line in status.splitlines()) == wanted:
        return []
    rule = ["allow", "in", "on", netdev, "to", "any", "port", str(ROCE_PORT), "proto", "udp"]
    description = f"{'open' if wanted else 'close'} {_PORT} on {netdev} in ufw"
    return [command_step(description, "ufw", "prepend" if wanted else "delete", *rule)]


def nftables_plan(ruleset: list[dict[str, Any]], name: str, netdev: str, wanted: bool) -> FirewallPlan:
    """A packet must pass every input chain, so each gets a rule: accepting it in a table of our own would not do."""
    prefix = f"rdmacheck-{name}-on-"
    ours = [item["rule"] for item in ruleset if item.get("rule", {}).get("comment", "").startswith(prefix)]
    kept = [rule for rule in ours if wanted and rule["comment"] == prefix + netdev]
    plan = FirewallPlan([], [])
    for rule in ours:
        if rule not in kept:
            place = [rule["family"], rule["table"], rule["chain"]]
            command = ["nft", "delete", "rule", *place, "handle", str(rule["handle"])]
            plan.steps.append(command_step(f"close {_PORT} in nftables chain {' '.join(place)}", *command))
    for place in _input_chains(ruleset) if wanted else []:
        if place[1:] == ["filter", "INPUT"]:
            raise _iptables_refusal(netdev)
        match = ["iifname", f'"{netdev}"', "udp", "dport", str(ROCE_PORT)]
        command = ["nft", "insert", "rule", *place, *match, "accept", "comment", f'"{prefix}{netdev}"']
        plan.boot_commands.append(command)
        if not any([rule["family"], rule["table"], rule["chain"]] == place for rule in kept):
            plan.steps.append(command_step(f"open {_PORT} in nftables chain {' '.join(place)}", *command))
    return plan


def _input_chains(ruleset: list[dict[str, Any]]) -> list[list[str]]:
    """Those that could drop a packet, which leaves out chains with no rule and our own counting tables."""
    rules = [item["rule"] for item in ruleset if "rule" in item]
    filled = {(rule["family"], rule["table"], rule["chain"]) for rule in rules}
    return [
        [chain["family"], chain["table"], chain["name"]]
        for chain in (item["chain"] for item in ruleset if "chain" in item)
        if (chain.get("hook"), chain.get("type")) == ("input", "filter")
        and chain["family"] in ("ip", "ip6", "inet")
        and not chain["table"].startswith("rdmacheck")
        and (chain.get("policy") == "drop" or (chain["family"], chain["table"], chain["name"]) in filled)
    ]
