"""Decides whether a confined command may reach a host."""

import fnmatch
import ipaddress
import re
from collections.abc import Sequence
from typing import NamedTuple

from harness_tui.policy.verdict import Verdict
from harness_tui.protocol.data import Effect, Mode, Rule

THIS_MACHINE = "127.0.0.1"
_OWN = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 172.16.0.0/12 192.168.0.0/16 ::/128 fc00::/7"
_PRIVATE = tuple(map(ipaddress.ip_network, _OWN.split()))
_HOST_AND_PORT = re.compile(r"(\[[^\]]*:[^\]]*\]|[^:]*)(?::([^:]*))?")


class Destination(NamedTuple):
    host: str
    port: int
    name: str = ""  # The host name that resolved to this private address.

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port in (80, 443) and not is_private(self.host) else f"{host}:{self.port}"

    @property
    def rule(self) -> str:
        return f"net:{self}"


def is_private(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_link_local or any(address in network for network in _PRIVATE)


def _covers(rule: Rule, wanted: Destination) -> bool:
    if not rule.pattern.startswith("net:") or not (parts := _HOST_AND_PORT.fullmatch(rule.pattern[4:].lower())):
        return False
    host = parts[1][1:-1] if ":" in parts[1] else THIS_MACHINE if parts[1] == "localhost" else parts[1]
    # `net:*` is about the internet. A private address must be spelled out, at least in its start.
    if rule.effect == "allow" and is_private(wanted.host) and not re.match(r"[\da-f:]", host):
        return False
    return fnmatch.fnmatchcase(wanted.host, host) and fnmatch.fnmatchcase(str(wanted.port), parts[2] or "*")


def judge_host(wanted: Destination, mode: Mode, rules: Sequence[Rule]) -> Verdict:
    def find(effect: Effect) -> Rule | None:
        return next((rule for rule in rules if rule.effect == effect and _covers(rule, wanted)), None)

    if denied := find("deny"):
        return Verdict("refuse", denied.reason(str(wanted)))
    if mode == "read-only":
        return Verdict("refuse", "the mode is read-only")
    if asked := find("ask"):
        return Verdict("ask", asked.reason(str(wanted)))
    if mode == "all" or find("allow"):
        return Verdict("run", "a rule or the mode allows it")
    if wanted.name:
        reason = f"{wanted.name} leads to {wanted}, a private address, and undo does not cover what happens there"
    elif wanted.host == THIS_MACHINE:
        reason = f"{wanted} is a service on this machine, and undo does not cover what happens there"
    else:
        reason = f"it connects to {wanted}, and could send any file of the workspace there"
    return Verdict("ask", reason, rules=(wanted.rule,))
