"""How the tracker takes each family's detections."""

from tubelet.bundles.manifest import Policy

DETR_POLICY = Policy(start_score=0.9, keep_score=0.6, keyframe_rate=2.5)
GIVEN_POLICY = Policy(start_score=0.3, keep_score=0.1, keyframe_rate=3.0)  # files, callables and `push`

POLICIES = {
    "yolo": Policy(start_score=0.3, keep_score=0.1, keyframe_rate=3.0),  # Ultralytics' and YOLOv6
    "yolox": Policy(start_score=0.25, keep_score=0.1, keyframe_rate=3.0),
    "rt-detr": Policy(start_score=0.5, keep_score=0.25, keyframe_rate=3.0),  # D-FINE and RF-DETR too
    "detr": DETR_POLICY,
}
