"""The sockets by which programs reach a tunnel, on either side."""

import socket
from pathlib import Path

from harness_tui.host import model_socket, spawn
from harness_tui.paths import hashed, socket_folder, state_folder


def error_log() -> Path:
    return state_folder() / "tunnel-errors.log"


def connect_or_start(address: str) -> socket.socket:
    """On the near side. Like the model's process, the near end serves one environment."""
    name = f"near-{hashed(address + model_socket.identity('remote/**/*.py'))}"
    return spawn.connect_to_shared("remote.near", name, error_log(), [spawn.LISTENER, address])


def socket_to_near_side(folder: str, tunnel_id: str) -> Path:
    """On the far side. It has this name only while its tunnel is up."""
    return socket_folder() / f"up-{hashed(folder)}-{tunnel_id}.sock"


def sockets_to_near_side(folder: str) -> list[Path]:
    return list(socket_folder().glob(socket_to_near_side(folder, "*").name))
