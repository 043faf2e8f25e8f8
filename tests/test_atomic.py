import errno
import os
import stat
import subprocess
import sys

import pytest

from fastoutlier._atomic import atomic_write


@pytest.fixture
def old(tmp_path):
    (tmp_path / "out").write_bytes(b"old")
    return tmp_path / "out"


def test_a_full_disk_leaves_the_old_file_and_no_draft(old, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space") as caught, atomic_write(old) as stream:
        stream.write(b"new")
    assert caught.value.filename == str(old)
    assert [path.read_bytes() for path in old.parent.iterdir()] == [b"old"]


def test_a_kill_leaves_the_old_file(old):
    script = (
        "import os, sys; from fastoutlier._atomic import atomic_write\n"
        "with atomic_write(sys.argv[1]) as f: f.write(b'new'); f.flush(); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, old], check=False).returncode == 9
    assert old.read_bytes() == b"old"


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_links_and_permissions_survive(old):
    old.chmod(0o600)
    (link := old.with_name("link")).symlink_to(old)
    with atomic_write(link) as stream:
        stream.write(b"new")
    assert link.is_symlink()
    assert (old.read_bytes(), stat.S_IMODE(old.stat().st_mode)) == (b"new", 0o600)
