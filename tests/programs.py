"""Programs that the end-to-end tests need. `.ci/run` installs them."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

_POSTGRESQL = "apt-get install postgresql"
_INSTALL = {
    "chromium-headless-shell": "apt-get install chromium-headless-shell",
    "docker-compose": "micromamba create -y -p .tools -c conda-forge docker-compose",
    "g++": "apt-get install g++",
    "git": "apt-get install git",
    "initdb": _POSTGRESQL,
    "ip": "apt-get install iproute2",
    "slurmctld": "apt-get install slurmctld slurmd slurm-client munge",
    "redis-server": "apt-get install redis-server",
    "weed": "micromamba create -y -p .tools -c conda-forge docker-compose seaweedfs",
}


def program(name):
    """The path of a program. If it is missing, the test fails and says how to install it."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    path = os.pathsep.join(map(str, [ROOT / ".tools/bin", os.environ["PATH"], *debian]))
    return shutil.which(name, path=path) or pytest.fail(
        f"This test needs {name}. Install it with `{_INSTALL[name]}`, or run .ci/run.",
        pytrace=False,
    )
