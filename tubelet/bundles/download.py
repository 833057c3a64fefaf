"""Downloads a detector's checkpoint from the Hugging Face Hub, which retries and resumes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tubelet.bundles.manifest import Detector
from tubelet.errors import TubeletError

TOKEN = "TUBELET_HF_TOKEN"
LONGEST_WAIT = 86_400  # seconds
EXPORT = "or pass --bundle a folder that `tubelet export` wrote on another machine"


def download(detector: Detector, folder: Path) -> Path:
    """The checkpoint, as a real file in `folder`. No token is sent but the one in `TOKEN`."""
    from huggingface_hub import hf_hub_download

    try:
        with hub_settings():
            file = hf_hub_download(
                detector.name,
                "model.safetensors",
                revision=detector.revision,
                local_dir=folder,
                cache_dir=folder,  # or it would take a copy from the Hub's own cache, sound or not
                endpoint=os.environ.get("HF_ENDPOINT", "").rstrip("/") or None,
                token=os.environ.get(TOKEN) or False,
                headers={"user-agent": "tubelet"},
            )
    except Exception as error:  # the Hub's errors and its HTTP client's have no narrower base
        if isinstance(error, OSError) and error.errno and not error.__cause__:
            raise  # the disk's
        cause, way_out = explained(error, TOKEN)
        raise TubeletError(
            f"{detector.name}: the detector is not cached and cannot be downloaded ({cause}); "
            f"{way_out}, {EXPORT}"
        ) from None
    return Path(file)


@contextmanager
def hub_settings() -> Iterator[None]:
    """No telemetry, and timeouts that a socket can take: people write a huge number to mean none.

    The Hub's client reads its variables on import, which the host program may have done long ago.
    Xet is a second client, with logs and reports of its own.
    """
    from huggingface_hub import constants

    settings: dict[str, int] = {"HF_HUB_DISABLE_TELEMETRY": True, "HF_HUB_DISABLE_XET": True}
    for name in "HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT":
        settings[name] = min(getattr(constants, name), LONGEST_WAIT)
    before = {name: getattr(constants, name) for name in settings}
    vars(constants).update(settings)
    try:
        yield
    finally:
        vars(constants).update(before)


def http_status(error: BaseException | None) -> int | None:
    """Of the answer that led to `error`, if there was one."""
    while error and not hasattr(getattr(error, "response", None), "status_code"):
        error = error.__cause__
    return error and error.response.status_code  # type: ignore[attr-defined, return-value]


def explained(error: BaseException, token: str) -> tuple[str, str]:
    """The cause of a failed download, and the way out. token: the variable that would hold one."""
    from huggingface_hub.errors import OfflineModeIsEnabled

    status = http_status(error)
    if status in (401, 403):
        return f"HTTP {status}: access is refused", f"check the name and HF_ENDPOINT, set {token} to a token"
    if status == 404:
        return "HTTP 404: the server has no such file", "check the name and HF_ENDPOINT"
    if status == 429:
        return "HTTP 429: too many requests from this address", f"try again later, set {token} to a token"
    if status and status >= 500:
        return f"HTTP {status}: the server is unavailable", "try again later"
    if status:
        return f"HTTP {status}", "check HF_ENDPOINT and any proxy"
    cause = error.__cause__ or error
    if isinstance(cause, OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set", "unset it for one run"
    return " ".join(str(cause).split())[:200] or type(cause).__name__, "connect to the network for one run"
