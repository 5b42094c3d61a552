"""Slurm's commands, run by a user who is not Slurm's own."""

import pytest

from benchmarks.slurm.commands import Slurm
from tests.support.needs import program

pytestmark = pytest.mark.slow


def test_job_in_a_hidden_partition_is_seen(slurm):
    slurm.folder.chmod(0o755)
    for name in ("sinfo", "sbatch", "squeue", "scancel"):  # root sees hidden partitions anyway
        as_nobody = f"{program('setpriv')} --reuid=65534 --regid=65534 --clear-groups"
        (slurm.folder / name).write_text(f'#!/bin/sh\ncd /; exec {as_nobody} {program(name)} "$@"')
        (slurm.folder / name).chmod(0o755)
    slurm("scontrol", "update", "PartitionName=gpu", "Hidden=YES")
    commands = Slurm({**slurm.environment, "PATH": str(slurm.folder)})
    job = commands.submit("#!/bin/sh\n", ["--partition=gpu", "--hold"])
    assert (commands.jobs()[job].state, commands.time_limit_s("gpu")) == ("PENDING", 7200)
    commands.cancel(job)
