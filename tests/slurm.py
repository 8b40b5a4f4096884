"""A real Slurm of one node, which listens on loopback alone."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser=root
AuthInfo=socket={folder}/munge
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=64000
PartitionName=main Nodes=ALL Default=YES State=UP
"""
HOST = socket.gethostname().partition(".")[0]


def why_not():
    if not (shutil.which("slurmctld") and shutil.which("munged")) or os.geteuid():
        return "needs Slurm's daemons and munge, and root"
    return "" if socket.gethostbyname(HOST) == "127.0.0.1" else "the host's name is not loopback"


def _free_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        return held.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@contextmanager
def cluster(monkeypatch):
    with tempfile.TemporaryDirectory() as name, ExitStack() as daemons:
        folder, config = Path(name), Path(name, "slurm.conf")
        config.write_text(
            CONFIG.format(host=HOST, folder=folder, ports=(_free_port(), _free_port()))
        )
        # Snakemake's plugin drops SLURM_CONF before it calls srun.
        (folder / "srun").write_text(
            f'#!/bin/sh\nSLURM_CONF={config} exec {shutil.which("srun")} "$@"'
        )
        (folder / "srun").chmod(0o755)
        monkeypatch.setenv("PATH", name, prepend=os.pathsep)
        monkeypatch.setenv("SLURM_CONF", str(config))

        def start(*words):
            daemon = daemons.enter_context(subprocess.Popen(words))
            daemons.callback(daemon.terminate)

        subprocess.run(["mungekey", "--keyfile", folder / "key"], check=True)
        files = [f"--{each}-file={folder / each}" for each in ("key", "pid", "log", "seed")]
        start("munged", "--foreground", "--force", f"--socket={folder}/munge", *files)
        wait_for((folder / "munge").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        wait_for(lambda: "idle" in subprocess.getoutput("sinfo --noheader --format %T").split())
        daemons.callback(subprocess.run, ["scancel", "--partition", "main"])
        yield
