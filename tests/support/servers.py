"""A real sshd on loopback, and a relay that delays or cuts connections to it."""

import asyncio
import contextlib
import os
import shlex
import shutil
import socket
import subprocess
import threading
import time

from tests.support.engines import require
from tests.support.terminal import until


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Relay:
    def __init__(self, target, round_trip=0.0):
        """`target` is a port, or a function that returns a connected socket."""
        self._target, self._delay, self._writers = target, round_trip / 2, []
        self.accepting = True
        self.sent = 0  # Bytes, toward the server.
        self.cuts_at = None  # A value of `sent`.
        self._silent = set()
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.port = self._server.sockets[0].getsockname()[1]
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    async def _serve(self, reader, writer):
        if not self.accepting:
            return writer.close()
        link = self._target() if callable(self._target) else socket.create_connection(("127.0.0.1", self._target))
        far_reader, far_writer = await asyncio.open_connection(sock=link)
        self._writers += [writer, far_writer]
        return await asyncio.gather(self._pump(reader, far_writer, True), self._pump(far_reader, writer, False))

    async def _pump(self, reader, writer, is_outbound):
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                if writer in self._silent:
                    continue
                self.sent += len(data) * is_outbound
                if self.cuts_at is not None and self.sent >= self.cuts_at:
                    self.cuts_at = None
                    return self.cut()
                self._loop.call_at(
                    time.monotonic() + self._delay, lambda d=data: writer.is_closing() or writer.write(d)
                )
        if writer not in self._silent:
            self._loop.call_later(self._delay + 0.001, writer.close)
        return None

    def fall_silent(self):
        """As when a laptop sleeps: neither side hears that its connections have ended."""
        self.accepting = False
        self._silent.update(self._writers)

    def cut(self):
        self.accepting = False
        for writer in self._writers:
            self._loop.call_soon_threadsafe(writer.transport.abort)

    def close(self):
        self.cut()
        self._loop.call_soon_threadsafe(self._server.close)


class Sshd:
    """`ssh box` reaches it, through an `ssh` on `self.path` that only adds the test's own config file."""

    def __init__(self, folder, round_trip=0.0, passphrase=""):
        require("sshd", "ssh")
        self.folder = folder
        (folder / "bin").mkdir(parents=True)
        for name, phrase in (("host", ""), ("user", passphrase)):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", phrase, "-f", folder / name], check=True)
        port = free_port()
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nUsePAM no\n"
            f"StrictModes no\nPidFile none\nPasswordAuthentication no\nSetEnv HOME={folder}\n"
        )
        if os.getuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        sshd = shutil.which("sshd") or "/usr/sbin/sshd"
        self._process = subprocess.Popen([sshd, "-D", "-f", folder / "sshd_config", "-E", folder / "log"])
        until(lambda: listens(port))
        self.relay = Relay(port, round_trip)
        self.known_hosts = folder / "known_hosts"
        self.known_hosts.write_text(f"[127.0.0.1]:{self.relay.port} {(folder / 'host.pub').read_text()}")
        (folder / "ssh_config").write_text(
            f"Host box\nHostName 127.0.0.1\nPort {self.relay.port}\nIdentityFile {folder}/user\nIdentitiesOnly yes\n"
            f"UserKnownHostsFile {self.known_hosts}\n"
        )
        self.ssh = folder / "bin/ssh"
        self.ssh.write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder}/ssh_config "$@"\n')
        self.ssh.chmod(0o755)
        self.path = str(folder / "bin")

    def login(self, world, *argv, size=(160, 45)):
        """A terminal in which a person has logged in and run this."""
        command = shlex.join(["env", *(f"{name}={value}" for name, value in world.env.items()), *argv])
        return world.terminal(self.ssh, "-t", "box", f"cd {world.folder} && exec {command}", size=size)

    def close(self):
        self.relay.close()
        self._process.terminate()
        self._process.wait()
