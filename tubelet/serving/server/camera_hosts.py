"""The camera hosts that the operator allows."""

import contextlib
import ipaddress
import re
from collections.abc import Iterable

from fastapi import HTTPException

from tubelet.errors import TubeletError

HOST = r"(?P<host>[a-z0-9_.-]{1,253}|\[[0-9a-f:]{2,39}\])(?::(?P<port>[0-9]{1,5}))?"
# Stricter than any URL parser, so that FFmpeg cannot find another host in it than the one that was checked.
LOGIN = r"(?:[a-z0-9._~%!$&'()*+,;=:-]{1,120}@)?"
ADDRESS = re.compile(rf"(?P<scheme>rtsps?)://{LOGIN}{HOST}(?:/[!-?A-~]{{0,900}})?", re.IGNORECASE | re.ASCII)
PORTS = {"rtsp": 554, "rtsps": 322}


class CameraHosts:
    """Names are compared as text and never looked up, so a network allows only addresses given as numbers."""

    def __init__(self, rules: Iterable[str]) -> None:
        self._hosts: set[tuple[str, int | None]] = set()
        self._networks: list[ipaddress.IPv4Network | ipaddress.IPv6Network] = []
        for rule in rules:
            if match := re.fullmatch(HOST, rule.lower()):
                self._hosts.add((match["host"], int(match["port"]) if match["port"] else None))
                continue
            try:
                self._networks.append(ipaddress.ip_network(rule))
            except ValueError:  # not repeated: it may be a whole address, with its password
                raise TubeletError(
                    "--allow-camera takes HOST, HOST:PORT or a network such as 192.168.1.0/24, and no more"
                ) from None

    def check(self, url: str) -> None:
        match = ADDRESS.fullmatch(url)
        if not match:
            raise TubeletError(
                "url: give rtsp://[USER:PASSWORD@]HOST[:PORT]/PATH, and percent-encode any of @ / # ? in the "
                "login and any @ in the path"
            )
        host, port = match["host"].lower(), int(match["port"] or PORTS[match["scheme"].lower()])
        if self._hosts & {(host, port), (host, None)}:
            return
        with contextlib.suppress(ValueError):
            if any(ipaddress.ip_address(host.strip("[]")) in network for network in self._networks):
                return
        raise HTTPException(403, f"{host}:{port} is not an allowed camera; the operator can --allow-camera")
