"""The ONNX operators that keep a TensorRT plan out of a CUDA graph."""

from pathlib import Path

import onnx

# TensorRT 10.3 imports these as loops or conditionals, which the host steers.
LOOPS = frozenset({"CumSum", "GRU", "If", "LSTM", "Loop", "RNN", "Scan"})
# The host waits for the size of their output.
DATA_DEPENDENT = frozenset({"NonMaxSuppression", "NonZero"})


def uncapturable(graph: Path) -> set[str]:
    """Those that the graph holds."""
    nodes = onnx.load(graph, load_external_data=False).graph.node
    return {node.op_type for node in nodes} & (LOOPS | DATA_DEPENDENT)
