"""The sockets by which programs reach a tunnel, on either side."""

import socket
from pathlib import Path

from harness_tui.host import model_socket, spawn
from harness_tui.paths import hashed, socket_folder, state_folder
from harness_tui.store import locks


def error_log() -> Path:
    return state_folder() / "tunnel-errors.log"


def connect_or_start(address: str) -> tuple[socket.socket, bool]:
    """On the near side. Also returns whether the process is new. Like the model's, it serves one environment."""
    path = socket_folder() / f"near-{hashed(address + model_socket.identity('remote/**/*.py'))}.sock"
    with locks.held(socket_folder(), wait=True):
        if connection := spawn.connect(path):
            return connection, False
        return spawn.start("remote.near", path, error_log(), [spawn.LISTENER, address]), True


def socket_to_near_side(folder: str, tunnel_id: str) -> Path:
    """On the far side. It has this name only while its tunnel is up."""
    return socket_folder() / f"up-{hashed(folder)}-{tunnel_id}.sock"


def sockets_to_near_side(folder: str) -> list[Path]:
    return list(socket_folder().glob(socket_to_near_side(folder, "*").name))
