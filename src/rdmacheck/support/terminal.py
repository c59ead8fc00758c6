"""How wide output may be."""

import os
import shutil
import sys

#: Columns, where there is no terminal to ask.
_PAGE_WIDTH = 100


def screen_width() -> int:
    """For standard output."""
    if sys.stdout.isatty():
        return shutil.get_terminal_size((_PAGE_WIDTH, 0)).columns
    return page_width()


def page_width() -> int:
    """For a pipe or a file."""
    try:
        return max(int(os.environ["COLUMNS"]), 0) or _PAGE_WIDTH
    except (KeyError, ValueError):
        return _PAGE_WIDTH
