"""Taking the steps that the rdma_link and rdma_erdma modules have planned."""

import os

import pytest

from ansible_collections.rdmacheck.fabric.plugins.module_utils.provision.link_host import LinkError, Step, take_steps


@pytest.fixture
def steps(tmp_path):
    return [Step(f"make {name}", (tmp_path / name).mkdir) for name in ("first", "absent/second", "third")]


def test_a_step_that_fails_ends_the_rest_and_what_was_changed_is_known(steps, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    done = []
    with pytest.raises(LinkError, match="cannot make absent/second"):
        take_steps(steps, done, check_mode=False)
    assert (done, os.listdir(tmp_path)) == (["make first"], ["first"])


def test_without_root_the_steps_can_be_listed_and_not_taken(steps, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    done = []
    with pytest.raises(LinkError, match="only root may make first"):
        take_steps(steps, done, check_mode=False)
    take_steps(steps, done, check_mode=True)
    assert (done, os.listdir(tmp_path)) == ([step.description for step in steps], [])
