"""Run rdma-core's own tests on a node, from this machine's package python3-pyverbs.

As a program, it records what real rxe gives in a guest: `python -m tests.lab.rdma_core_suite`.
"""

import base64
import gzip
import io
import json
import tarfile
import tempfile
from pathlib import Path

from tests.lab.support import start_lab

RECORDING = Path(__file__).parents[1] / "data/rdma-core-suite.json"
_SUITE = Path("/usr/share/doc/rdma-core/tests")
_BINDINGS = Path("/usr/lib/python3/dist-packages/pyverbs")
#: The bindings need it, and a guest lacks it.
_LIBRARY = "libpython3*.so.1.0"
#: For one maker's hardware.
_LEFT_OUT = ("test_mlx5", "test_efa", "test_cuda")
_RUNNER = """
import json, sys, unittest
sys.path[:0] = ["/tmp/suite", "/tmp/suite/tests"]
from args_parser import parser
parser.parse_args()
import tests

def flat(suite):
    for each in suite:
        yield from flat(each) if isinstance(each, unittest.TestSuite) else [each]

outcomes = {}
for module in tests.__test_modules__:
    for test in flat(unittest.TestLoader().loadTestsFromModule(module)):
        result = unittest.TestResult()
        test.run(result)
        faults = [text.strip().splitlines()[-1] for _, text in result.errors + result.failures]
        skips = [reason for _, reason in result.skipped]
        outcome = f"fail: {faults[0]}" if faults else f"skip: {skips[0]}" if skips else "pass"
        outcomes[test.id().removeprefix("tests.")] = outcome
json.dump(outcomes, open("/tmp/suite/outcomes.json", "w"))
"""


def _archive():
    """Debian compresses the larger of the files, as it does all documentation."""
    files = {"run.py": _RUNNER.encode()}
    files |= {path.name: path.read_bytes() for path in Path("/usr/lib/x86_64-linux-gnu").glob(_LIBRARY)}
    for path in _SUITE.iterdir():
        if path.is_file() and not path.name.startswith(_LEFT_OUT):
            read = gzip.decompress if path.suffix == ".gz" else bytes
            files[f"tests/{path.name.removesuffix('.gz')}"] = read(path.read_bytes())
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        archive.add(_BINDINGS, "pyverbs")
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return base64.b64encode(packed.getvalue()).decode()


def run_suite(lab, node, wrapper="", seconds=500):
    """Each test's outcome: `pass`, or `skip` or `fail` with the reason."""
    lab.run(node, "mkdir -p /tmp/suite && base64 -d | tar -xzo -C /tmp/suite", input=_archive())
    command = f"timeout {seconds} {wrapper} /usr/bin/python3 /tmp/suite/run.py --dev rxe0 --gid 1"
    lab.run(node, f"LD_LIBRARY_PATH=/tmp/suite {command}", timeout=seconds + 60)
    return json.loads(lab.run(node, "cat /tmp/suite/outcomes.json").stdout)


def record():
    with tempfile.TemporaryDirectory() as folder, start_lab(Path(folder), backend="vm", nodes=1) as lab:
        kernel = lab.run("node1", "uname -r").stdout.strip()
        recording = {"kernel": kernel, "outcomes": run_suite(lab, "node1", seconds=3000)}
    RECORDING.write_text(json.dumps(recording, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    record()
