"""A real Slurm and a real Ray. They start only under `isolated.sh`."""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

SLURM_CONF = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={home}/munge
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={home}
SlurmdSpoolDir={home}
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
MaxArraySize=2
NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=64000
PartitionName=main Nodes=node Default=YES State=UP
PartitionName=closed Nodes=node State=DOWN
"""


def require_isolation():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run this under isolated.sh."
    assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"


@contextmanager
def slurm():
    """One node, with no accounting, and arrays of at most two jobs."""
    require_isolation()
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        home.chmod(0o755)
        (home / "key").touch(0o600)
        (home / "key").write_bytes(os.urandom(128))
        (home / "slurm.conf").write_text(SLURM_CONF.format(home=home))
        files = {
            "key-file": "key",
            "socket": "munge",
            "pid-file": "munged.pid",
            "seed-file": "seed",
        }
        munged = ["munged", "-f", "-F", *(f"--{key}={home / name}" for key, name in files.items())]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with mock.patch.dict(os.environ, SLURM_CONF=str(home / "slurm.conf")):
            daemons = [subprocess.Popen(munged, **quiet)]
            try:
                _wait_for((home / "munge").exists, daemons)
                for command in (["slurmctld", "-D"], ["slurmd", "-D", "-N", "node"]):
                    daemons.append(subprocess.Popen(command, **quiet))
                _wait_for(lambda: subprocess.getoutput("sinfo -ho %T -p main") == "idle", daemons)
                yield
            finally:
                for daemon in daemons:
                    daemon.kill()
                    daemon.wait()


def _wait_for(condition, daemons):
    for _ in range(600):
        if condition():
            return
        assert all(daemon.poll() is None for daemon in daemons)
        time.sleep(0.2)
    raise TimeoutError("Slurm does not start.")


@contextmanager
def ray_cluster(env):
    """Two nodes of one core, whose workers have `env` and their node's name in NODE."""
    require_isolation()
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        for name in ("head", "second"):
            with mock.patch.dict(os.environ, env, NODE=name):
                cluster.add_node(num_cpus=1, memory=4 * 10**9, include_dashboard=False)
        with mock.patch.dict(os.environ, RAY_ADDRESS=cluster.address):
            yield cluster
    finally:
        cluster.shutdown()
