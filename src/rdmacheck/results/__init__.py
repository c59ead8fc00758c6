"""What a check concludes: a verdict about a place, with its cause and the facts behind it."""

from rdmacheck.results.cause import Cause
from rdmacheck.results.place import HostPlace, LinkPlace, Place, SwitchPlace
from rdmacheck.results.result import RESULTS_FORMAT, Fact, Result, hosts_with, overall, results_document, worst_first
from rdmacheck.results.verdict import Verdict

__all__ = [
    "RESULTS_FORMAT",
    "Cause",
    "Fact",
    "HostPlace",
    "LinkPlace",
    "Place",
    "Result",
    "SwitchPlace",
    "Verdict",
    "hosts_with",
    "overall",
    "results_document",
    "worst_first",
]
