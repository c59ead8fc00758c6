"""The evidence that multicast jobs would leave on rxe ports."""

from rdmacheck.evidence.run import Delivery, Record, RollCall
from tests.unit.validation.evidence import reading, up

COUNT, PACKET_BYTES = 16, {4: 252, 6: 272}


def record_multicast(run, jobs, copies, uncounted=None):
    """Each queue pair gets `copies(sender, host, queue_pair, is_member)` of every message."""
    for job in jobs:
        for end, port in enumerate(job.ends):
            run.hosts[port.host].records.append(_record(run, job, end, copies, port.host != uncounted))


def _record(run, job, end, copies, counts_arrivals):
    names, host, size = [port.host for port in job.ends], job.ends[end].host, PACKET_BYTES[job.ip]
    survey, sent, arrived = run.hosts[host].ports[0], 0, 0
    record = Record(job.id, end, up(), [reading(survey, {}, 0)])
    for phase in job.phases:
        got = [copies(names[phase.sender], host, index, phase.attached[end][index]) for index in (0, 1)]
        record.deliveries.append([Delivery(COUNT * bool(each), COUNT * each) for each in got])
        sent += COUNT * (phase.sender == end)
        arrived += COUNT * any(phase.attached[end]) * counts_arrivals
        growth = {"sent_pkts": sent, "sent_bytes": sent * size, "rcvd_pkts": arrived, "rcvd_bytes": arrived * size}
        record.readings.append(reading(survey, growth, len(record.readings)))
    record.completed = sent + job.roll_call
    if job.roll_call:
        calls = {other: copies(name, host, 1, True) for other, name in enumerate(names) if other != end}
        record.roll_call = RollCall([e for e in calls if not calls[e]], [e for e in calls if calls[e] > 1])
    return record
