"""Downloads a detector's checkpoint. Nothing else in the engine uses the network."""

import os
from http.client import HTTPException
from pathlib import Path
from urllib.error import URLError
from urllib.request import Request, urlopen

from tqdm import tqdm

from tubelet.bundles.manifest import Detector
from tubelet.errors import TubeletError

TIMEOUT_SECONDS = 30


def download(detector: Detector, path: Path) -> None:
    """One plain GET, which sends no token and nothing about this machine."""
    if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "true", "yes"):
        raise _failure(detector, "HF_HUB_OFFLINE is set")
    hub = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    url = f"{hub}/{detector.name}/resolve/{detector.revision}/model.safetensors"
    try:
        timeout = float(os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT") or TIMEOUT_SECONDS)
        with urlopen(Request(url, headers={"User-Agent": "tubelet"}), timeout=timeout) as response:
            size = response.length
            bar = tqdm(desc=f"Fetching {detector.name}", total=size, unit="B", unit_scale=True, leave=False)
            with bar, path.open("wb") as file:
                while block := response.read(1 << 20):
                    bar.update(file.write(block))
            if response.length:
                raise _failure(detector, "the connection closed early")
    except URLError as error:
        raise _failure(detector, str(error.reason)) from None
    except (HTTPException, ConnectionError, TimeoutError, ValueError) as error:
        raise _failure(detector, repr(error)) from None


def _failure(detector: Detector, cause: str) -> TubeletError:
    return TubeletError(
        f"{detector.name}: the detector is not cached and cannot be downloaded ({cause}); connect to the "
        "network for one run, or pass --bundle a folder that `tubelet export` wrote on a connected machine"
    )
