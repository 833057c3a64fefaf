"""The networks that `--weights` names."""

from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file

from tubelet.errors import TubeletError
from tubelet.models.fast.networks import FastSettings, Networks, load_networks


def load_start(path: Path) -> Networks:
    """From a weights file, or from the checkpoint of a run that need not have finished."""
    tensors = {}
    with suppress(OSError, SafetensorError):  # `load_networks` says what is wrong
        tensors = load_file(path)
    if not any(name.startswith("model/") for name in tensors):
        return load_networks(path)
    networks = Networks(FastSettings())
    try:
        networks.load_state_dict({name: tensors[f"model/{name}"] for name in networks.state_dict()})
    except (KeyError, RuntimeError):
        raise TubeletError(f"{path}: a checkpoint of another model; give one of the fast preset") from None
    return networks.eval()
