import ctypes
import errno
import resource

import pytest

from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs import ibv_abi as verbs_ibv_abi
from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs import ibv_errors as verbs_ibv_errors
from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs.devices import open_device
from ansible_collections.rdmacheck.fabric.plugins.module_utils.verbs.interface import VerbsError


def test_a_missing_library_names_its_packages():
    with pytest.raises(VerbsError, match="install libibverbs1"):
        verbs_ibv_abi.load("libibverbs-absent.so.1")


def test_the_real_library_loads_and_a_missing_device_is_named():
    with pytest.raises(VerbsError, match="no RDMA device named absent0") as raised:
        open_device("absent0")
    assert raised.value.errno == errno.ENODEV


def test_a_device_that_the_library_does_not_list_gets_its_cause(tmp_path, monkeypatch):
    (tmp_path / "class/infiniband/rxe0").mkdir(parents=True)
    assert "load the ib_uverbs module" in str(verbs_ibv_errors.not_listed("rxe0", tmp_path))

    monkeypatch.setattr("os.path.isdir", lambda path: path != "/dev/infiniband")
    assert "/dev/infiniband is missing" in str(verbs_ibv_errors.not_listed("rxe0", tmp_path))

    monkeypatch.setattr("os.path.isdir", lambda path: True)
    assert "install ibverbs-providers" in str(verbs_ibv_errors.not_listed("rxe0", tmp_path))


@pytest.mark.parametrize(("limit", "blamed"), [(65536, True), (resource.RLIM_INFINITY, False)])
def test_memlock_is_blamed_only_where_it_is_limited(monkeypatch, limit, blamed):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (limit, limit))
    ctypes.set_errno(errno.ENOMEM)

    with pytest.raises(VerbsError, match="cannot register memory") as raised:
        verbs_ibv_errors.pinned(None, "register memory")
    assert ("limited to 64 KiB" in str(raised.value)) == blamed


@pytest.mark.parametrize("result", [errno.EINVAL, -errno.EINVAL, -1])
def test_each_way_of_returning_an_errno_is_understood(result):
    ctypes.set_errno(errno.EINVAL if result == -1 else errno.EAGAIN)

    with pytest.raises(VerbsError) as raised:
        verbs_ibv_errors.check(result, "post a send")
    assert raised.value.errno == errno.EINVAL
