"""The hardware and versions that a figure was measured on, and the memory that it took."""

import platform
import re
import sys
from pathlib import Path
from typing import Any

from tubelet.bundles.sessions import usable_cores
from tubelet.engine.backends.cpu import CPU_INFO, has_fast_int8
from tubelet.engine.diagnosis import installed

STATUS = Path("/proc/self/status")


def describe_machine() -> dict[str, Any]:
    versions = installed()
    gpus = [versions.pop(key) for key in list(versions) if key.startswith("GPU")]
    return {
        "processor": _field(CPU_INFO, "model name") or platform.processor() or platform.machine(),
        "cores": usable_cores(),
        "fast_int8": has_fast_int8(),
        "gpus": [name for name in gpus if name != "none"],
        "system": platform.system(),
        "versions": versions,
    }


def peak_megabytes() -> float | None:
    """The most memory that this process has had resident, not counting a GPU's. Windows does not tell."""
    if peak := _field(STATUS, "VmHWM"):  # on Linux, getrusage would count the parent's peak too
        return int(peak.split()[0]) * 1024 / 1e6
    if sys.platform == "win32":
        return None
    import resource

    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    )


def _field(path: Path, name: str) -> str | None:
    match = re.search(rf"^{name}\s*:\s*(.+)", path.read_text() if path.exists() else "", re.MULTILINE)
    return match[1] if match else None
