from __future__ import annotations

import sys


def main() -> int:
    # A zipapp is compiled on each run, and a wrapped program should not wait for the rest of the emulator.
    if sys.argv[1:2] == ["exec"]:
        from .stock import wrapper

        return wrapper.main(sys.argv[2:])
    if sys.argv[1:2] == ["pci"]:
        from .pci import process

        return process.main(sys.argv[2:])
    from . import cli

    return cli.main()


if __name__ == "__main__":
    sys.exit(main())
