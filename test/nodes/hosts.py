"""Simulated hosts: Linux namespaces with their own network and shared memory."""

import subprocess
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

# Fast DDS treats hosts with the same machine id as one, and would use shared memory between them.
SETUP_SCRIPT = """
set -e
ip link set lo up
mount -t tmpfs tmpfs /dev/shm
if [ -f /etc/machine-id ]; then mount --bind "$0" /etc/machine-id; fi
echo ready
exec cat
"""


class Host:
    def __init__(self, stack, directory):
        self._stack = stack
        machine_id_path = directory / uuid.uuid4().hex
        machine_id_path.write_text(f"{machine_id_path.name}\n")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        namespace_process = subprocess.Popen(
            ["unshare", "--net", "--mount", "sh", "-c", SETUP_SCRIPT, machine_id_path], **pipes
        )
        self.pid = stack.enter_context(namespace_process).pid
        if namespace_process.stdout.readline() != "ready\n":
            pytest.skip("network namespaces cannot be made here")

    def run_ip(self, arguments):
        return subprocess.check_output(
            [*self._nsenter_command, "ip", *arguments.split()], text=True
        )

    def start_process(self, *command, **options):
        process = self._stack.enter_context(
            subprocess.Popen([*self._nsenter_command, *command], **options)
        )
        self._stack.callback(process.terminate)
        return process

    @property
    def _nsenter_command(self):
        return ["nsenter", "--target", str(self.pid), "--net", "--mount", f"--wd={Path.cwd()}"]


@contextmanager
def create_host_pair(directory):
    """Creates two hosts whose only link is a veth pair, named veth0 on both."""
    with ExitStack() as stack:
        hosts = Host(stack, directory), Host(stack, directory)
        try:
            hosts[0].run_ip(f"link add veth0 type veth peer name veth0 netns {hosts[1].pid}")
        except subprocess.CalledProcessError:
            pytest.skip("a veth pair cannot be made here")
        for index, host in enumerate(hosts, 1):
            host.run_ip(f"address add 10.77.0.{index}/24 dev veth0")
            host.run_ip("link set veth0 up")
        # The kernel takes up to a second, and Fast DDS scans the interfaces only at startup.
        while not all("state UP" in host.run_ip("link show veth0") for host in hosts):
            time.sleep(0.05)
        yield hosts
