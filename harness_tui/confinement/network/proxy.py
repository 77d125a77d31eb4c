"""The HTTP proxy that is a confined command's only way to other hosts."""

import asyncio
import base64
import functools
import itertools
import re
import socket
import urllib.parse
from asyncio import staggered
from collections.abc import Awaitable, Callable, Mapping
from typing import cast

from harness_tui.confinement.network import relay
from harness_tui.policy.hosts import Destination, is_private
from harness_tui.policy.package_managers import MANAGERS

CONNECT_SECONDS = 30
_HEAD_START_SECONDS = 0.25
_HOST = re.compile(r"[a-z0-9_.:-]{1,253}")
_FOR_THE_PROXY = (b"proxy-", b"connection:", b"keep-alive:", b"host:")
Permit = Callable[[Destination], Awaitable[bool]]


class _HttpError(Exception):
    """The arguments are the status line and the reason."""


def environment(port: int, own: Mapping[str, str]) -> dict[str, str]:
    """`own` are the person's variables, some of which are added to."""
    chosen = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), f"http://127.0.0.1:{port}")
    chosen["no_proxy"] = "localhost,127.0.0.1,::1,0.0.0.0"
    chosen |= {name.upper(): value for name, value in chosen.items()}
    for name, value in (item for manager in MANAGERS.values() for item in manager.proxy_variables.items()):
        chosen[name] = f"{own.get(name, '') if name.endswith('_OPTS') else ''} {value.format(port=port)}".lstrip()
    return chosen


async def resolve(host: str, port: int) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


class Proxy:
    def __init__(self, permit: Permit, failed: Callable[[str], None]) -> None:
        """`failed` is called for each host that was allowed and could not be reached."""
        self._permit = permit
        self._failed = failed

    async def serve(self, client: relay.Stream) -> None:
        reader, writer = client
        try:
            await self._serve(client, await reader.readuntil(b"\r\n\r\n"))
        except _HttpError as refusal:
            status, reason = refusal.args
            body = f"harness-tui: {reason}\n".encode()
            head = f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
            writer.write(head.encode() + body)
        except (asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            pass

    async def _serve(self, client: relay.Stream, head: bytes) -> None:
        first, *headers = head[:-4].split(b"\r\n")
        try:
            method, target, version = first.decode("ascii").split(" ")
            tunnels = method == "CONNECT"
            url = urllib.parse.urlsplit(f"https://{target}" if tunnels else target)
            wanted = Destination((url.hostname or "").rstrip("."), url.port or (443 if tunnels else 80))
            if not _HOST.fullmatch(wanted.host) or not (tunnels or url.scheme == "http"):
                raise ValueError
        except ValueError:
            raise _HttpError("400 Bad Request", "this is not a request for an HTTP proxy") from None
        upstream = _own_proxy(url.scheme, wanted)
        far = await self._connect(wanted, upstream)
        if tunnels and not upstream:
            client[1].write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            # A second request on this connection could be meant for another host, so it ends after one.
            authority = f"[{wanted.host}]" if ":" in wanted.host else wanted.host
            authority += f":{wanted.port}" if tunnels or url.port else ""
            path = urllib.parse.urlunsplit(("", "", url.path or "/", url.query, ""))
            target = authority if tunnels else f"http://{authority}{path}" if upstream else path
            lines = [f"{method} {target} {version}".encode(), f"Host: {authority}".encode()]
            lines += [line for line in headers if not line.lower().startswith(_FOR_THE_PROXY)]
            lines += [*_credentials(upstream), *(() if tunnels else (b"Connection: close",))]
            far[1].write(b"\r\n".join([*lines, b"", b""]))
        await relay.join(client, far)

    async def _connect(self, wanted: Destination, upstream: urllib.parse.SplitResult | None) -> relay.Stream:
        """A name is looked up only once it is allowed, since a lookup itself can leak data."""
        if not await self._permit(wanted):
            raise _HttpError("403 Forbidden", f"{wanted} is not allowed")
        try:
            addresses = await self._addresses(wanted, bool(upstream))
            async with asyncio.timeout(CONNECT_SECONDS):
                if upstream:
                    if upstream.scheme not in ("http", "https"):
                        raise OSError(f"your proxy speaks {upstream.scheme}, and only an HTTP proxy can be used")
                    secure = upstream.scheme == "https"
                    port = upstream.port or (443 if secure else 80)
                    return await asyncio.open_connection(upstream.hostname, port, ssl=secure)
                return await _first_to_answer(addresses, wanted.port)
        except (OSError, ValueError) as error:
            reason = f"{wanted} could not be reached ({getattr(error, 'strerror', '') or str(error) or 'no answer'})"
            self._failed(reason)
            raise _HttpError("502 Bad Gateway", reason) from error

    async def _addresses(self, wanted: Destination, has_upstream: bool) -> list[str]:
        try:
            found = await resolve(wanted.host, wanted.port)
        except OSError:
            if has_upstream:
                return []  # Only the upstream proxy may know the name.
            raise
        if public := [address for address in found if not is_private(address)]:
            return public
        private = Destination(found[0], wanted.port, wanted.host)
        if private.host != wanted.host and not await self._permit(private):
            raise _HttpError("403 Forbidden", f"{wanted.host} leads to {private}, which is not allowed")
        return found[:1]


async def _first_to_answer(addresses: list[str], port: int) -> relay.Stream:
    """Races the addresses as browsers do, in turns from each family, since one family may be broken."""
    families = [
        [one for one in addresses if (":" in one) == is_six]
        for is_six in (":" in addresses[0], ":" not in addresses[0])
    ]
    in_turns = filter(None, itertools.chain(*itertools.zip_longest(*families)))
    tries = (functools.partial(asyncio.open_connection, address, port) for address in in_turns)
    stream, _, errors = await staggered.staggered_race(tries, _HEAD_START_SECONDS)
    if not stream:
        raise errors[-1] or OSError()
    return cast(relay.Stream, stream)


def _own_proxy(scheme: str, wanted: Destination) -> urllib.parse.SplitResult | None:
    import urllib.request  # Slow to load, and most sessions never get here.

    proxies = urllib.request.getproxies()
    url = proxies.get(scheme) or proxies.get("all")
    if not url or urllib.request.proxy_bypass(f"{wanted.host}:{wanted.port}"):
        return None
    return urllib.parse.urlsplit(url if "://" in url else f"http://{url}")


def _credentials(upstream: urllib.parse.SplitResult | None) -> list[bytes]:
    if not upstream or not upstream.username:
        return []
    pair = urllib.parse.unquote_to_bytes(f"{upstream.username}:{upstream.password or ''}")
    return [b"Proxy-Authorization: Basic " + base64.b64encode(pair)]
