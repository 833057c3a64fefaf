"""The default detector's pinned checkpoint."""

from tubelet.bundles.manifest import Detector, Preprocessing

DETR_R50 = Detector(
    name="facebook/detr-resnet-50",
    revision="1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    checksum="830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    preprocessing=Preprocessing(
        short_side=800, long_side=1333, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)
    ),
)
