"""From a box's features to its class and a better box: Fast R-CNN's heads, alone or after an LSTM."""

import torch
from torch import Tensor, nn

from tubelet.models.ed_lstm import EdLstm, _read

DELTA_STD = (0.1, 0.1, 0.2, 0.2)  # Fast R-CNN's normalisation of its box targets
LSTM_STD = 0.0002  # of the initial weights: Kang et al., section 5.4
WEAKEST, DUPLICATE_IOU = 0.01, 0.3  # of NMS, in the authors' code


class Heads(nn.Module):
    std: Tensor

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.classify, self.regress = nn.Linear(features, classes + 1), nn.Linear(features, 4 * classes)
        self.register_buffer("std", torch.tensor(DELTA_STD), persistent=False)
        nn.init.normal_(self.classify.weight, std=0.01)
        nn.init.normal_(self.regress.weight, std=0.001)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """features: (..., F). Returns logits (..., classes + 1), background last, and (..., classes, 4)."""
        movements = self.regress(features).float().unflatten(-1, (-1, 4)) * self.std
        return self.classify(features).float(), movements


class TubeletClassifier(nn.Module):
    """The vanilla LSTM or the ED-LSTM, with heads on every frame: Kang et al., section 4.2."""

    def __init__(self, features: int, units: int, classes: int, *, decoder: bool) -> None:
        super().__init__()
        self.lstm = EdLstm(features, units) if decoder else nn.LSTM(features, units, batch_first=True)
        self.heads = Heads(units, classes)
        for parameter in self.lstm.parameters():
            nn.init.normal_(parameter, std=LSTM_STD)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """features: (N, T, F), with no padding. Returns what `Heads` does, for (N, T)."""
        return self.heads(
            self.lstm(features) if isinstance(self.lstm, EdLstm) else _read(self.lstm, features)[0]
        )
