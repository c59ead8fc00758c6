"""Pack the emulator into the one file that is copied to nodes."""

from __future__ import annotations

import io
import json
import zipfile
from pathlib import Path

from .emulator.drivers import PROFILES

_SOURCE = Path(__file__).parent / "emulator"
_PACKAGE = "rdmacheck_emulator"
_MAIN = f"import sys\n\nfrom {_PACKAGE}.__main__ import main\n\nsys.exit(main())\n"


def _describe_profiles() -> bytes:
    """What the installer must know of each profile before it writes or runs anything."""
    profiles = {
        name: {"device_prefix": profile.driver.device_prefix, "options": list(profile.driver.options)}
        for name, profile in PROFILES.items()
    }
    return json.dumps(profiles).encode()


def build_emulator() -> bytes:
    """The emulator as a zipapp. The same sources give the same bytes, whenever and wherever it is built."""
    files = {f"{_PACKAGE}/{path.relative_to(_SOURCE).as_posix()}": path.read_bytes() for path in _SOURCE.rglob("*.py")}
    files["__main__.py"] = _MAIN.encode()
    files["profiles.json"] = _describe_profiles()
    output = io.BytesIO()
    output.write(b"#!/usr/bin/env python3\n")
    # Stored, not deflated: compressors differ between machines.
    with zipfile.ZipFile(output, "w", zipfile.ZIP_STORED) as archive:
        for name, content in sorted(files.items()):
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content)
    return output.getvalue()
