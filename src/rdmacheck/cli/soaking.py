"""`validate --duration`: its option, and its progress."""

import re
from collections.abc import Callable
from pathlib import Path

import click

from rdmacheck.cli.progress import progress
from rdmacheck.errors import InputError
from rdmacheck.evidence.run import Run
from rdmacheck.evidence.store import save_run
from rdmacheck.validation.soak import Tally, soak

_MOST_DAYS = 30
_UNITS = {
    name: seconds
    for names, seconds in (("s sec second", 1), ("m min minute", 60), ("h hr hour", 3600), ("d day", 86400))
    for name in names.split()
}
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]{1,9})?"
_PART = re.compile(rf"({_NUMBER}) *({'|'.join(_UNITS)})(?:(?<=[a-z]{{2}})s)?(?![a-z]) *")
_CLOCK = re.compile(r"([0-9]{1,3}):([0-5][0-9]):([0-5][0-9])")


def parse_duration(_context: click.Context, _parameter: click.Parameter, given: str | None) -> float | None:
    if given is None:
        return None
    text = given.strip().lower()
    if re.fullmatch(_NUMBER, text):
        text += "s"
    if clock := _CLOCK.fullmatch(text):
        text = clock.expand(r"\1h\2m\3s")
    if not text or _PART.sub("", text):
        raise click.BadParameter(f"'{given:.40}' is not a time such as 90s, 30m, 1h30m, 2d or 8:00:00.")
    seconds = sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))
    if not 0 < seconds <= _MOST_DAYS * _UNITS["d"]:
        raise click.BadParameter(f"a soak lasts more than 0 seconds and at most {_MOST_DAYS} days.")
    return seconds


def run_soak(gather_round: Callable[[], Run], seconds: float, save: Path | None) -> Run:
    def on_round(tally: Tally) -> None:
        number, sightings = tally.soak.rounds, tally.soak.sightings
        progress(f"Round {number:,}: {tally.latest}")
        for each in sightings:
            if each.spells[0].first_round == number:
                progress(f"New in round {number:,}: {each.finding.message}")
        if save and (save.is_file() or not save.exists()):
            _save_so_far(tally.as_run(), save)

    progress("Start the first round")
    return soak(gather_round, seconds, on_round)


def _save_so_far(run: Run, path: Path) -> None:
    """So that a controller that dies loses one round at most. A full disk does not end the soak."""
    try:
        save_run(run, path)
    except InputError as error:
        progress(str(error))
