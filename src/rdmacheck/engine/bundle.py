"""Pack a function of `module_utils`, with the modules it imports, into one script for a node's Python.

Ansible's own packing costs a node about 300 ms a task. This script costs a tenth of that and writes no file.
"""

import base64
import functools
import json
import marshal
import re
import sys
import zlib
from collections.abc import Iterator, Mapping
from importlib import resources
from importlib.resources.abc import Traversable
from importlib.util import resolve_name
from typing import Any

from rdmacheck.engine.fleet import NodeError, NodeFunction

#: Isolated from the node's environment and site packages, and writing no bytecode.
PYTHON_FLAGS = "-I -S -B"

_COLLECTION = "ansible_collections.rdmacheck.fabric"
#: What `module_utils` is called on the node.
_PACKAGE = "rdmacheck_node"
_RELATIVE_IMPORT = re.compile(r"^\s*from (\.[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_IMPORTED_NAME = re.compile(r"(?:^|[(,])\s*(\w+)")
#: Every Python from 3.4 reads plain values in it.
_MARSHAL_VERSION = 4
ANSWER_MARK = "rdmacheck-answer:"

# Bytecode is stable within a minor version once it is released. Compiling is a quarter of a node's work.
#: An expression for any Python, which says whether it can run this one's bytecode.
IS_SAME_PYTHON = (
    f"sys.version_info[3] == 'final' == {sys.version_info[3]!r}"
    f" and sys.version_info >= (3, 8) and sys.implementation.cache_tag == {sys.implementation.cache_tag!r}"
)

# Valid in any Python, so that an old one can say that it is old.
_SCRIPT = """\
import binascii, gc, marshal, os, sys, zlib
gc.set_threshold(50000)
def unpack(text):
    return marshal.loads(zlib.decompress(binascii.a2b_base64(text)))
def encode(value):
    try:  # The json package is slow to import; its encoder in C is not.
        from _json import encode_basestring_ascii, make_encoder
        encoder = make_encoder(dict(), None, encode_basestring_ascii, None, ":", ",", False, False, True)
        return "".join(encoder(value, 0))
    except Exception:
        import json
        return json.dumps(value)
class Finder:
    def find_spec(self, name, path=None, target=None):
        if name.partition(".")[0] == "{package}":
            return type(sys.__spec__)(name, self, is_package=name not in sources)
    def create_module(self, spec):
        return None
    def exec_module(self, module):
        name = module.__name__
        if name in sources:
            exec(compiled.get(name) or compile(sources[name], name + ".py", "exec"), module.__dict__)
try:
    if sys.version_info < (3, 8):
        raise OSError("rdmacheck needs Python 3.8 or later, and %s is older" % sys.executable)
    compiled = unpack("{compiled}") if {is_same_python} else dict()
    sources = compiled or unpack("{sources}")
    sys.meta_path.insert(0, Finder())
    module = __import__("{package}.{module}", fromlist=["*"])
    answer = dict(value=module.{function}(unpack("{arguments}")))
except Exception as error:
    answer = dict(error=str(error) if isinstance(error, OSError) else repr(error))
sys.stdout.write("\\n{mark}" + encode(answer) + "\\n")
sys.stdout.flush()
os._exit(0)
"""


class NoAnswerError(NodeError):
    """The script did not run to its end."""


def _pack(value: Any) -> str:
    return base64.b64encode(zlib.compress(marshal.dumps(value, _MARSHAL_VERSION))).decode()


def _file_of(module: str) -> Traversable:
    path = module.removeprefix(f"{_PACKAGE}.").replace(".", "/")
    return resources.files(_COLLECTION) / "plugins" / "module_utils" / f"{path}.py"


def _imports_of(module: str, source: str) -> Iterator[str]:
    for relative, names in _RELATIVE_IMPORT.findall(source):
        origin = resolve_name(relative, module.rpartition(".")[0])
        if origin != _PACKAGE and _file_of(origin).is_file():
            yield origin
        else:
            # A package holds no code of its own, so what is taken from one is its modules.
            yield from (f"{origin}.{name}" for name in _IMPORTED_NAME.findall(names.partition("#")[0]))


def _sources(module: str) -> dict[str, str]:
    sources: dict[str, str] = {}
    wanted = [f"{_PACKAGE}.{module}"]
    while wanted:
        name = wanted.pop()
        if name not in sources:
            sources[name] = _file_of(name).read_text(encoding="utf-8")
            wanted += _imports_of(name, sources[name])
    return sources


def prepare(*functions: NodeFunction) -> None:
    """Call this when an action plugin is imported: Ansible's forked workers then inherit the packed code."""
    for function in functions:
        _packed(function.entry.partition(":")[0])


@functools.cache
def _packed(module: str) -> tuple[str, str]:
    """Source and bytecode."""
    sources = _sources(module)
    compiled = {name: compile(text, f"{name}.py", "exec", optimize=2) for name, text in sources.items()}
    return _pack(sources), _pack(compiled)


def build_script(entry: str, arguments: Mapping[str, Any], *, bytecode: bool = False, source: bool = True) -> str:
    """`entry` is `module:function`; the function takes the arguments as one dict and returns JSON values.

    `bytecode` doubles the script's size, and spares a node that has this version of Python the compiling.
    Only a node that is known to have it can do without the `source`.
    """
    module, function = entry.split(":")
    sources, compiled = _packed(module)
    return _SCRIPT.format(
        sources=sources if source else "",
        compiled=compiled if bytecode else "",
        is_same_python=IS_SAME_PYTHON if bytecode else "False",
        package=_PACKAGE,
        module=module,
        function=function,
        arguments=_pack(json.loads(json.dumps(arguments))),
        mark=ANSWER_MARK,
    )


def read_answer(stdout: str, stderr: str) -> Any:
    """The function's return value, from output that may also hold a login banner."""
    _, mark, line = stdout.rpartition("\n" + ANSWER_MARK)
    try:
        answer = json.JSONDecoder().raw_decode(line if mark else "")[0]
    except ValueError:
        complaint = (stderr.strip() or stdout.strip() or "no output").splitlines()[-1]
        raise NoAnswerError(complaint[:500]) from None
    if "error" in answer:
        raise NodeError(answer["error"])
    return answer["value"]
