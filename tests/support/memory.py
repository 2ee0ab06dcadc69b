"""This process's memory, as Linux reports it."""

import re
import sys
from pathlib import Path

import pytest

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def resident(field="VmRSS"):
    """A field of this process's memory status, in MiB."""
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def peak_during(work):
    """The most MiB that `work()` adds. Run it in a new process, with no freed memory to use."""
    Path("/proc/self/clear_refs").write_text("5")
    before = resident()
    work()
    return resident("VmHWM") - before


def limit_address_space(spare_mib):
    """As `ulimit -v`, at what is mapped now and so much more. An abort then leaves no core file."""
    import resource

    limit = int((resident("VmSize") + spare_mib) * 2**20)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
