import subprocess


def test_a_path_that_cannot_be_looked_at_is_named():
    done = subprocess.run(["rdmacheck", "audit", "x" * 300], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (2, f"rdmacheck: {'x' * 300}: File name too long\n")


def test_a_link_that_leads_to_itself_gives_no_traceback(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    command = ["rdmacheck", "audit", "--sysfs-root", tmp_path, "-o", tmp_path / "loop"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode in (2, 3)
    assert "Traceback" not in done.stderr
