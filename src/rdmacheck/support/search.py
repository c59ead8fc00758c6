"""Find a file that a user named by a relative path."""

import os
from collections.abc import Sequence
from pathlib import Path

from rdmacheck.errors import InputError


def locate(given: str | Path, folders: Sequence[Path]) -> Path:
    """In the current folder, or else in the first of `folders` that has it. If none does, as it was given."""
    path = Path(os.path.expanduser(given))
    candidates = (path, *(folder / path for folder in folders))
    return next(filter(os.path.lexists, candidates), path)


def find_input(given: str | Path, folders: Sequence[Path]) -> Path:
    """As `locate`, but a file that is in none of the places is an error that lists them."""
    path = locate(given, folders)
    if folders and not path.is_absolute() and not os.path.lexists(path):
        places = ", ".join(map(str, dict.fromkeys([Path.cwd(), *(folder.absolute() for folder in folders)])))
        raise InputError(f"{path}: cannot read it: No such file or directory. It was looked for in {places}")
    return path
