import ast
import io
import sys
import zipfile

from rdmacheck.lab.zipapp import build_emulator


def test_nothing_of_the_machine_or_the_moment_is_in_the_archive():
    entries = zipfile.ZipFile(io.BytesIO(build_emulator())).infolist()
    assert [entry.filename for entry in entries] == sorted(entry.filename for entry in entries)
    assert {(entry.date_time, entry.external_attr, entry.compress_type) for entry in entries} == {
        ((1980, 1, 1, 0, 0, 0), 0o100644 << 16, zipfile.ZIP_STORED)
    }


def test_the_archive_needs_only_the_standard_library_and_the_syntax_of_python_3_8():
    archive = zipfile.ZipFile(io.BytesIO(build_emulator()))
    imported = set()
    for name in archive.namelist():
        for node in ast.walk(ast.parse(archive.read(name), feature_version=(3, 8))):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level <= name.count("/"), f"{name} reaches outside the emulator"
                imported.update([] if node.level else [node.module])
    assert imported - sys.stdlib_module_names == {"rdmacheck_emulator.__main__"}
