"""What a run's summary says of its detector."""

from tubelet.bundles.bundle import Bundle
from tubelet.detectors.wiring import MODEL
from tubelet.engine.backends.base import Backend


def describe_detector(bundle: Bundle, backend: Backend) -> str:
    """Such as "yolo11n.onnx (yolo) on the CPU with ONNX Runtime, fp32": the bundle's, not a callable."""
    manifest = bundle.manifest
    if "detect.rgb" not in manifest.programs:
        return "no detector"
    model = manifest.detector_model
    name = f"{model.name} ({model.layout})" if model else manifest.detector.name
    on_gpu = hasattr(backend, "gpu") and MODEL not in getattr(backend, "on_host", ())
    runner = {"cpu": "ONNX Runtime", "cuda": "ONNX Runtime", "tensorrt": "TensorRT", "torch": "PyTorch"}.get(
        "cpu" if model and backend.name == "torch" else backend.name, backend.name
    )
    precision = backend.precision
    if runner != "PyTorch":  # a stage with no graph of the back end's precision runs its first
        stages = [manifest.stages[step.stage] for step in manifest.programs["detect.rgb"].steps]
        wanted = "uint8" if precision == "int8" and not on_gpu else precision
        held = any(wanted in stage.graphs for stage in stages if stage.heavy)
        if wanted == "fp32" or not held or (wanted == "fp16" and not on_gpu):
            precision = model.precision if model else "fp32"
    return f"{name} on the {'GPU' if on_gpu else 'CPU'} with {runner}, {precision}"
