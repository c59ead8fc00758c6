"""Every cause that a result can give: its name, what it means and what to try."""

from typing import Self

from rdmacheck.results.verdict import Ranked


class Cause(Ranked):
    meaning: str
    advice: str

    def __new__(cls, name: str, meaning: str = "", advice: str = "") -> Self:
        cause = str.__new__(cls, name)
        cause._value_, cause.meaning, cause.advice = name, meaning, advice
        return cause

    # Where a validation finds several on one host, the earlier explains the later.
    HOST_DOWN = (
        "host-down",
        "ssh could not reach the host, or it stopped answering before its deadline.",
        "Log in to it by hand. Check its power, its console and the management network.",
    )
    DEVICE_MISSING = (
        "device-missing",
        "The host has no RDMA port, lacks one that was asked for, or has fewer than most of its peers.",
        "Look for the card in lspci and the kernel log. If it is meant to differ, name its ports in rdmacheck_devices.",
    )
    DEVICE_RESET = (
        "device-reset",
        "The RDMA device was removed, or removed and made anew, during a validation.",
        "Look in the host's logs for a driver reload or a firmware reset at that time.",
    )
    LINK_DOWN = (
        "link-down",
        "A port or a bond's member that should be up is not, or a link between switches carries nothing.",
        "Check the cable and the switch port. A port in INIT is cabled and is waiting for a subnet manager.",
    )
    LINK_FLAP = (
        "link-flap",
        "The link went down and came back, during the run or since the baseline.",
        "Find the time in the switch's log. If nobody was working there, reseat or replace the cable and transceivers.",
    )
    BLOCKED_PORT = (
        "blocked-port",
        "No RoCE packet gets through, while other UDP on the same path does.",
        "Look for a firewall rule or a switch ACL on UDP port 4791.",
    )
    MTU_MISMATCH = (
        "mtu-mismatch",
        "Small packets get through and large ones do not, or the ports of one rail have different MTUs.",
        "Give the hosts' interfaces the same MTU, and every switch port between them at least as much.",
    )
    LOSS = (
        "loss",
        "Packets left one port and did not reach the other. It fails even where resending recovered the data.",
        "Check the cable and the switch's error and discard counters at the place named, then PFC and ECN.",
    )
    COUNTER_SKEW = (
        "counter-skew",
        "The traffic arrived intact, and a counter disagrees with the protocol or with the other end.",
        "Do not trust this port's counters. Compare its driver and firmware with those of a port that passes.",
    )
    MULTICAST_DROP = (
        "multicast-drop",
        "A member of a multicast group missed messages, or nobody heard one sender.",
        "Check IGMP and MLD snooping on the switch, the host's firewall and, between subnets, multicast routing.",
    )
    MULTICAST_DUPLICATE = (
        "multicast-duplicate",
        "A member of a multicast group got a message more than once.",
        "Look for a loop, a mirror port or a bond that floods.",
    )
    UNDETERMINED = (
        "undetermined",
        "Something failed or could not be checked, and the evidence fits no other cause.",
        "Start from the reason in the message. --verbose shows each host and test.",
    )
    # What an audit finds in counters and links.
    SATURATED = (
        "saturated",
        "A counter is stuck at its largest value, so any further growth is hidden.",
        "Treat a stuck error counter as a bad link. After the repair, clear it, as with `perfquery -R` on InfiniBand.",
    )
    OVER_LIMIT = (
        "over-limit",
        "A counter's value is above the `max` that the policy gives it.",
        "`rdmacheck explain` with the counter's name says what to check. After a repair, clear it or raise `max`.",
    )
    UNDER_LIMIT = (
        "under-limit",
        "A counter's value is below the `min` that the policy gives it.",
        "Check that the port is in use, and whether a reboot or another monitor has reset its counters.",
    )
    GROWING = (
        "growing",
        "A counter rose since the baseline. It fails above its limit per hour; an error below that only warns.",
        "`rdmacheck explain` with the counter's name says what to check. A policy's `per_hour` changes the limit.",
    )
    OLD_ERRORS = (
        "old-errors",
        "An error counter is above zero, and has not moved since the baseline or has no baseline.",
        "Audit again with --baseline to see if it grows. A policy's `max`, or a nightly run's accept, quiets it.",
    )
    INACTIVE = (
        "inactive",
        "A port is not active, and neither a baseline nor a policy says that it should be.",
        "If it is in use, check its cable and switch port. If not, give the number of active `ports` in a policy.",
    )
    UNUSED = (
        "unused",
        "A port is not active, and the policy's number of ports is met without it.",
        "Nothing, unless the port should be in use: then raise `ports` in the policy.",
    )
    RATE_FELL = (
        "rate-fell",
        "The link runs at a lower rate than it did in the baseline.",
        "Reseat or replace the cable, and check the speed that the switch port is set to.",
    )
    # What only a sweep of an InfiniBand subnet finds.
    MISCABLED = (
        "miscabled",
        "A port leads to another place than it does in the baseline or the cabling file.",
        "Plug the cable back where it was. If it was moved on purpose, take a new baseline or cabling file.",
    )
    DUPLICATE_LID = (
        "duplicate-lid",
        "Several ports have one LID, so packets for one of them go to another.",
        "Look for a second subnet manager, or two subnets that were joined. Then restart the manager.",
    )
    DUPLICATE_GUID = (
        "duplicate-guid",
        "Several nodes have one GUID, so the subnet manager cannot tell them apart.",
        "Find the card or switch whose firmware was copied from another, and write its own GUID back.",
    )
    SILENT = (
        "silent",
        "A node did not answer a sweep, so nothing is known of it or of what lies behind it.",
        "See whether the node is hung or starting. Where the subnet has an M_Key, set RDMACHECK_M_KEY.",
    )
    # What it cannot see.
    UNREADABLE = (
        "unreadable",
        "A device or a counter could not be read, so errors there may go unseen.",
        "Read the kernel log: the driver or the firmware may be stuck. The message gives the reason for each file.",
    )
    UNSUPPORTED = (
        "unsupported",
        "The device lacks the counter or the feature that a check needs, so the check was skipped.",
        "Nothing is wrong. If you need the check, see whether a newer kernel or driver has the feature.",
    )
    NO_DEVICES = (
        "no-devices",
        "The host shows no RDMA device, or all that it has were excluded.",
        "Check that the driver is loaded, and what --include and --exclude leave. A policy's `ports` makes it fail.",
    )
    NO_PORTS = (
        "no-ports",
        "The device is in sysfs and shows no port.",
        "Look in the kernel log for a driver that did not finish starting. In a copied tree, copy ports/ too.",
    )
    NO_STATE = (
        "no-state",
        "The state of a port, or of a bond's member, could not be read.",
        "Compare with `rdma link` and `ip link` on the host. A copied tree may lack the file.",
    )
    NO_COUNTERS = (
        "no-counters",
        "The port has no counters in sysfs: its driver keeps none, or it is in another network namespace.",
        "Run the audit in the namespace that the device belongs to, such as the host's and not a container's.",
    )
    NO_ERROR_COUNTERS = (
        "no-error-counters",
        "The port shows counters, and none of them counts errors, so its health cannot be judged.",
        "For pasted output, add that of `perfquery` without -x. Otherwise check that the catalogue knows the driver.",
    )
    UNKNOWN_DRIVER = (
        "unknown-driver",
        "The catalogue does not know the device's driver, so only the standard counters are judged.",
        "Give its own counters limits in a policy, or add a file for the driver to the catalogue.",
    )
    UNKNOWN_COUNTER = (
        "unknown-counter",
        "The device has a counter that the catalogue does not describe. It is shown and not judged.",
        "Look it up in the driver's documentation, and give it a limit in a policy.",
    )
    # Against the baseline.
    VANISHED = (
        "vanished",
        "A device, a port or a bond's member is in the baseline and is now gone.",
        "Look for it in lspci and the kernel log. If it was removed on purpose, take a new baseline.",
    )
    NEW = (
        "new",
        "The device is not in the baseline, so the growth of its counters is not judged.",
        "Nothing, if it was added on purpose. Take a new baseline.",
    )
    RENAMED = (
        "renamed",
        "The same device has another name than in the baseline. It is compared as usual.",
        "Check the udev rules, and update any job setting or policy that uses the old name.",
    )
    SWAPPED = (
        "swapped",
        "Another card is in the place of the baseline's, so its counters are not compared.",
        "If the card was replaced on purpose, check its firmware and take a new baseline.",
    )
    REBOOT = (
        "reboot",
        "The host has restarted since the baseline, so growth counts from the boot.",
        "If nobody planned it, read the end of the previous boot's log: `journalctl -b -1`.",
    )
    RESET = (
        "reset",
        "Counters fell or the device was made again since the baseline, so growth is a lower bound.",
        "Look for a driver reload, or for another monitor that clears counters.",
    )
    WRAP = (
        "wrap",
        "A narrow counter passed its top and began again at zero. Growth is counted across one wrap.",
        "Nothing. On a busy port, audit more often so that no counter can wrap twice.",
    )
    NOT_AUDITED = (
        "not-audited",
        "A host or device that the baseline or the policy covers was left out of this audit.",
        "Check the inventory, --include and --exclude. If it is gone for good, take a new baseline.",
    )
    NO_BASELINE = (
        "no-baseline",
        "The baseline has no comparable reading of this host or counter, so growth is not judged.",
        "Check that it is the right file and that the hosts have the same names in it, or take a new one.",
    )
    NO_TIME = (
        "no-time",
        "A counter grew between two readings that carry no time, so its rate is not known.",
        "Use `rdmacheck snapshot` in place of pasted output, or give the counter a `max` in a policy.",
    )
    BASELINE_NEWER = (
        "baseline-newer",
        "The baseline was taken after the snapshot that is judged against it.",
        "Swap the two files. If they are in order, check the host's clock.",
    )
    # Against the policy, and against peers.
    MISSING_PORTS = (
        "missing-ports",
        "The host has fewer active ports than the policy's `ports`, or none of its `devices`.",
        "Check the cables of the ports that the message lists, and look for absent cards in lspci.",
    )
    EXTRA_PORTS = (
        "extra-ports",
        "The host has more active ports than the policy's `ports`.",
        "Narrow the expectation with `devices`, or raise its `ports`.",
    )
    NO_GROUPS = (
        "no-groups",
        "The policy has groups, and the hosts were read without an inventory, so none could be applied.",
        "Read the hosts with -i, or move those rules to the top level of the policy.",
    )
    UNUSED_LIMIT = (
        "unused-limit",
        "A limit could not be applied: no host has its counter, or it is per hour and there is no baseline.",
        "Give --baseline, or keep the limit to the devices that have the counter. Pause counters are read only with "
        "--pause-counters, and optional ones only while enabled.",
    )
    WRONG_FIRMWARE = (
        "wrong-firmware",
        "The card's firmware matches none of the policy's `firmware` versions.",
        "Update the card and reset it, or add the version to the policy.",
    )
    WRONG_RATE = (
        "wrong-rate",
        "An active port is slower than the policy's `rate`.",
        "Reseat or replace the cable, and check the speed and the lanes of the switch port.",
    )
    WRONG_MTU = (
        "wrong-mtu",
        "The MTU of an active port's interface is not the policy's `mtu`.",
        "Set it in the host's network configuration, so that it lasts through a reboot.",
    )
    NOT_SAME = (
        "not-same",
        "Something that the policy lists under `same` differs within a group.",
        "Bring the odd ones into line. If ports differ by design, narrow the rule with `devices` or a group.",
    )
    NO_FIRMWARE = (
        "no-firmware",
        "The policy expects a firmware version, and the card's could not be read.",
        "Read fw_ver in the device's sysfs folder. Pasted output has no version.",
    )
    NO_RATE = (
        "no-rate",
        "The policy expects a rate, and the port's could not be read.",
        "Read rate in the port's sysfs folder. Pasted output has no rate.",
    )
    NO_MTU = (
        "no-mtu",
        "The policy expects an MTU, and the port has no interface whose MTU could be read.",
        "Load IPoIB for an InfiniBand port, or narrow the expectation with `devices: link_layer:Ethernet`.",
    )
    ODD_FIRMWARE = (
        "odd-firmware",
        "Most cards of this model in the host's group have another firmware version.",
        "Update the card, or list the versions that you allow under a policy's `firmware`.",
    )
    ODD_RATE = (
        "odd-rate",
        "Most ports of this model in the host's group run at another rate.",
        "Check the cable and the switch port's speed. If it is meant, give the port a `rate` in a policy.",
    )
    ODD_MTU = (
        "odd-mtu",
        "Most ports of this model in the host's group have another MTU.",
        "Set the interface's MTU to that of its peers. If it is meant, give the port an `mtu` in a policy.",
    )
    FEWER_ADAPTERS = (
        "fewer-adapters",
        "The host has fewer RDMA adapters than its peers.",
        "Look for the card in lspci and the kernel log. If it is meant, give the host `ports` in a policy.",
    )
    UNEVEN_ADAPTERS = (
        "uneven-adapters",
        "A few hosts have more adapters than the rest of their group, and either side may be wrong.",
        "Check whether the rest have lost some. If it is meant, put the few in a group of their own.",
    )
    # What an audit finds around a port: its bus, its bond, and counters that outlast a restart.
    PCIE_FELL = (
        "pcie-fell",
        "The card's PCIe link is narrower or slower than it was in the baseline.",
        "Reseat the card and its riser, and compare LnkSta with LnkCap in `lspci -vv`.",
    )
    PCIE_NARROW = (
        "pcie-narrow",
        "The PCIe link carries less than the port's rate, and the card and its slot could do more.",
        "Reseat the card, and check the slot's settings in the BIOS. If it is meant, give `pcie` in a policy.",
    )
    ODD_PCIE = (
        "odd-pcie",
        "The PCIe link carries less than that of the same card in most other hosts.",
        "Reseat the card and its riser, and compare the BIOS settings with a peer's.",
    )
    WRONG_PCIE = (
        "wrong-pcie",
        "The PCIe link carries less than the policy's `pcie`.",
        "Reseat the card and its riser, or move it to a slot with more lanes.",
    )
    NO_PCIE = (
        "no-pcie",
        "The policy expects a PCIe link, and the card's could not be read.",
        "Read current_link_width and current_link_speed under the device in sysfs. A copied tree may lack them.",
    )
    LINK_NARROW = (
        "link-narrow",
        "An InfiniBand link runs on one lane, or is narrower or slower than both of its ends allow.",
        "Reseat or replace the cable. If it is meant, give `width` or `rate` in a policy.",
    )
    WRONG_WIDTH = (
        "wrong-width",
        "An InfiniBand link has fewer lanes than the policy's `width`.",
        "Reseat or replace the cable, and check whether the switch port is split.",
    )
    NO_WIDTH = (
        "no-width",
        "The policy expects a width, and the link's is not known.",
        "Take the snapshot again: old ones lack it. For pasted output, add that of `ibstatus`.",
    )
    BAD_SIGNAL = (
        "bad-signal",
        "mlxlink shows a complaint of the firmware, a high bit error rate, or a transceiver outside its limits.",
        "Clean and reseat the cable and transceivers, then clear the counters and run mlxlink again.",
    )
    NOT_UNDERSTOOD = (
        "not-understood",
        "A part of the pasted output could hold a fault and was not understood.",
        "Read the lines that are named. Paste the output again, whole and as it was printed, or take those lines out.",
    )
    ODD_BOND = (
        "odd-bond",
        "Most bonds on cards of this model in the host's group have another number of members.",
        "Read /proc/net/bonding on the host, and compare it with a peer's.",
    )
    BOND_DEGRADED = (
        "bond-degraded",
        "A bond has a member that is down or that LACP does not use, or has one member only.",
        "Read /proc/net/bonding on the host, then check that member's cable and the switch's port channel.",
    )
    SURVIVED = (
        "survived",
        "An error counter kept its value through a restart, as one in the card can. Only its rise is judged.",
        "Nothing, unless it also grows. To start from zero, clear the card's counters.",
    )
    # What accounting for a user's job finds.
    JOB_FAILED = (
        "job-failed",
        "The command that was accounted for could not be started, ended with an error, or was interrupted.",
        "Read its own output. The other findings say whether the network had a part in it.",
    )
    NOT_RDMA = (
        "not-rdma",
        "Too few of a job's bytes went over RDMA, or too many over ordinary IP, as after a fall-back to TCP.",
        "Check which transport its library chose, that it ran on these hosts, and that its container has the devices.",
    )
    UNBALANCED = (
        "unbalanced",
        "What a job's hosts sent and what they received differ by more than the policy's `max_outside_share`.",
        "Check whether the job or its storage uses other hosts. If not, `rdmacheck validate` looks for loss.",
    )
    NAMED_TWICE = (
        "named-twice",
        "Two of a job's host names lead to the same host, whose traffic is counted once.",
        "Take one name out. If another host was meant, check the names in DNS and in your ssh configuration.",
    )
    UNEVEN_TRAFFIC = (
        "uneven-traffic",
        "A host, rail or port carried far less of a job than its peers. It fails under a policy's `min_peer_share`.",
        "Check where the job's ranks ran and which devices its library may use. --exclude leaves out an unused device.",
    )
