"""The executors `ray` and `slurm`. Their tests, in `clusters/`, run where there is only
loopback."""

import subprocess
import sys
from pathlib import Path

import pytest
from programs import ROOT, program

HERE = Path(__file__).parent / "clusters"


@pytest.mark.apart
@pytest.mark.parametrize(("engine", "needed"), [("ray", ["ip"]), ("slurm", ["ip", "slurmctld"])])
def test_on_a_real_cluster(engine, needed, tmp_path):
    for name in needed:
        program(name)
    tests = [sys.executable, "-m", "pytest", HERE / f"on_{engine}.py", f"--basetemp={tmp_path}/t"]
    assert subprocess.run(["bash", HERE / "isolated.sh", *tests], cwd=ROOT).returncode == 0
