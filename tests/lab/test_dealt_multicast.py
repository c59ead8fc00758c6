"""Multicast in several jobs, with the bound lowered to below the lab's size."""

from tests.lab.validation import cluster, findings

GROUP = "239.192.47.91"


def test_a_dealt_subnet_passes_and_a_deaf_host_is_one_finding(lab):
    hosts = cluster(lab)
    healthy = hosts.multicast(GROUP, hosts_per_job=3)
    healthy.assert_passed()
    assert [len(job.ends) for job in healthy.run.jobs] == [3] * 4
    assert len({job.group for job in healthy.run.jobs}) == 4

    lab.fault("multicast-drop", "node3")
    assert findings(hosts.multicast(GROUP, hosts_per_job=3).results) == [("fail", "multicast-drop", "node3")]
