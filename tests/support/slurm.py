"""A private Slurm of one node with two GPUs, on loopback."""

import os
import secrets
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.support.needs import eventually, free_port, missing, program
from tests.support.services import server

_CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobCompType=jobcomp/filetxt
JobCompLoc={folder}/completed
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
MessageTimeout=3
MailProg=/bin/true
ReturnToService=1
GresTypes=gpu
NodeName=node1 NodeHostname={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=16384 Gres=gpu:v100:2
PartitionName=gpu Nodes=node1 MaxTime=02:00:00 State=UP
"""


class Slurm:
    def __init__(self, folder, parts):
        self.folder, self.controller = folder, parts.enter_context(ExitStack())
        self.environment = {"SLURM_CONF": str(folder / "slurm.conf")}
        ports = free_port(), free_port()
        text = _CONFIGURATION.format(folder=folder, ports=ports, host=socket.gethostname())
        (folder / "slurm.conf").write_text(text)
        (folder / "gres.conf").write_text(f"Name=gpu Type=v100 File={folder}/card[0-1]\n")
        for number in range(2):
            (folder / f"card{number}").symlink_to("/dev/null")
        (folder / "key").touch(0o600)
        (folder / "key").write_bytes(secrets.token_bytes(64))
        files = {
            "key-file": "key",
            "socket": "munge.socket",
            "pid-file": "munge.pid",
            "seed-file": "seed",
        }
        munged = [
            "munged",
            "--foreground",
            "--force",
            *(f"--{o}={folder}/{f}" for o, f in files.items()),
        ]
        parts.enter_context(self._daemon(*munged))
        eventually((folder / "munge.socket").exists)
        parts.enter_context(self._daemon("slurmd", "-D", "-N", "node1"))
        self.start_controller()

    def start_controller(self):
        self.controller.enter_context(self._daemon("slurmctld", "-D", "-i"))
        eventually(self._node_is_up, explain=(self.folder / "log").read_text)

    def _node_is_up(self):
        return self("sinfo", "-h", "-o", "%t", check=False).strip() in ("idle", "mix", "alloc")

    def __call__(self, *command, check=True):
        options = {"env": {**os.environ, **self.environment}, "capture_output": True, "text": True}
        return subprocess.run(command, check=check, **options).stdout

    def _daemon(self, name, *arguments):
        options = {"env": {**os.environ, **self.environment}, "cwd": self.folder}
        return server([program(name), *arguments], self.folder / "log", **options)


@pytest.fixture
def slurm():
    with private_slurm() as made:
        yield made


@contextmanager
def private_slurm():
    if os.geteuid() != 0:
        missing("a private Slurm needs root")
    with tempfile.TemporaryDirectory(prefix="by-slurm-") as folder, ExitStack() as parts:
        made = Slurm(Path(folder), parts)
        yield made
        made("scancel", "--me", "--signal=KILL", "--full", check=False)
