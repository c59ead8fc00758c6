"""The table of output formats. Each is a module here with `write(report)`, and every command offers them all."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module

from rdmacheck.reports.report import Report


@dataclass(frozen=True)
class Format:
    name: str
    #: The endings of a file's name that choose it.
    suffixes: tuple[str, ...]
    #: What a night calls it. Empty if a night does not write it.
    night_file: str = ""

    def write(self, report: Report) -> str:
        # Imported only now, because some writers need libraries that are slow to load.
        text: str = import_module(f"{__name__}.{self.name}").write(report)
        return text

    def pieces(self, report: Report) -> Iterable[str]:
        """The same text. A writer whose output is too long to hold at once gives it with `pieces(report)` too."""
        in_pieces = getattr(import_module(f"{__name__}.{self.name}"), "pieces", None)
        return in_pieces(report) if in_pieces else [self.write(report)]

    def caveats(self, report: Report) -> list[str]:
        """What the user must be told beside the output, which has no room for it."""
        tell = getattr(import_module(f"{__name__}.{self.name}"), "caveats", None)
        return tell(report) if tell else []


FORMATS = {
    each.name: each
    for each in (
        Format("table", (".txt",)),
        Format("json", (".json",), "results.json"),
        Format("csv", (".csv",), "results.csv"),
        Format("html", (".html", ".htm"), "report.html"),
        Format("markdown", (".md", ".markdown"), "report.md"),
        Format("junit", (".xml",), "junit.xml"),
        Format("ktap", (".ktap", ".tap"), "results.ktap"),
        Format("prometheus", (".prom",), "metrics.prom"),
        Format("drain", (".drain",), "hosts.drain"),
    )
}
