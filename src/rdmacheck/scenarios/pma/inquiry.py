"""A PMA job, and its evidence: the answers, between two readings of the port that gave them."""

from typing import NamedTuple

from rdmacheck.counters.readings import BYTES_PER_WORD, Counters
from rdmacheck.evidence.movement import Movement
from rdmacheck.evidence.ports import SurveyedPort
from rdmacheck.evidence.run import Job, Pair, PmaAnswer, Record
from rdmacheck.prediction import FIXED_BYTES, Flow, predict

GETS = 3
_MAD_BYTES = 256


class PmaJob(Job, tag="pma", kw_only=True):
    ends: Pair
    route: str = "auto"
    #: Ask for the traffic counters a second time, so that their growth can be compared.
    asks_twice: bool = False
    #: It is skipped if the asker has no route to ask by, as an ordinary user has none.
    is_optional: bool = False


class Field(NamedTuple):
    name: str
    #: The traffic figure that it gives, and in what unit.
    figure: str
    unit: int


FIELDS = (
    Field("port_xmit_packets", "tx_packets", 1),
    Field("port_xmit_data", "tx_bytes", BYTES_PER_WORD),
    Field("port_rcv_packets", "rx_packets", 1),
    Field("port_rcv_data", "rx_bytes", BYTES_PER_WORD),
)
FIELD_NAMES = tuple(field.name for field in FIELDS)


def mads(count: int, ip: int) -> Flow:
    return predict("ud", "send", _MAD_BYTES, count, 4096, ip).requester


class Inquiry:
    def __init__(self, job: PmaJob, port: SurveyedPort, asker: Record, target: Record) -> None:
        self.job, self.port, self.answers = job, port, asker.answers
        movement = Movement(port, *target.readings)
        self.before, self.after = _values(movement.before), _values(movement.after)
        self.is_quiet = not any(reading.earlier for reading in target.readings)
        self.gets = sum(answer.requests_sent for answer in self.answers)
        self.unanswered_gets = self.gets - len(self.answers)
        #: The driver's own counter behind each field, where there is one.
        self.mirrored: dict[Field, str] = {}
        if port.can.pma_mirrors_traffic:
            self.mirrored = {field: port.driver.traffic[field.figure][0] for field in FIELDS}

    @property
    def traffic_answer(self) -> PmaAnswer | None:
        for answer in reversed(self.answers):
            if answer.status == "ok" and answer.fields.keys() >= set(FIELD_NAMES):
                return answer
        return None

    def earlier_like(self, answer: PmaAnswer) -> PmaAnswer | None:
        for each in self.answers:
            if each is not answer and (each.attribute, each.status) == (answer.attribute, "ok"):
                return each
        return None

    @property
    def saw_strays(self) -> bool:
        """On some side, more packets crossed than the Gets, with bytes enough to be real ones."""
        grown = {field.figure: self.after[path] - self.before[path] for field, path in self.mirrored.items()}
        own = mads(self.gets, self.job.ip)
        for side in ("tx", "rx"):
            packets, size = grown[f"{side}_packets"] - own.packets, grown[f"{side}_bytes"] - own.bytes
            if packets > 0 and size >= packets * FIXED_BYTES[4]:
                return True
        return False

    @property
    def is_exact(self) -> bool:
        """The Gets and their replies are all that crossed the port, and it counts them in a known way."""
        asker, target = self.job.ends
        is_alone = self.is_quiet and self.unanswered_gets == 0 and asker != target
        return is_alone and bool(self.mirrored) and self.job.rule != "bounded" and not self.saw_strays


def _values(counters: Counters) -> dict[str, int]:
    values = dict(counters.by_path)
    for name in FIELD_NAMES:
        # Old mlx4 keeps the 64-bit counters, which are what the wire gives, in a folder apart.
        if f"counters_ext/{name}_64" in values:
            values[f"counters/{name}"] = values[f"counters_ext/{name}_64"]
    return values
