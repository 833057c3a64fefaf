"""DETR with a ResNet-50 trunk (Carion et al., 2020), for inference."""

import math
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tubelet.detectors.coco import CATEGORY_IDS, LABELS
from tubelet.models.boxes import corners
from tubelet.models.detr.resnet import ResNet50

__all__ = ["LABELS", "Detr"]

WIDTH, HEADS, HIDDEN, LAYERS, QUERIES = 256, 8, 2048, 6, 100
LOGITS = 92  # COCO's category ids, then "no object"


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (nn.Linear(WIDTH, WIDTH) for _ in range(4))

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        q, k, v = (
            x.unflatten(-1, (HEADS, WIDTH // HEADS)).transpose(1, 2)
            for x in (self.q_proj(queries), self.k_proj(keys), self.v_proj(values))
        )
        if q.is_cuda:
            mixed = F.scaled_dot_product_attention(q, k, v)
        else:  # spelled out, this exports with no shape arithmetic
            scores = (q * (WIDTH // HEADS) ** -0.5) @ k.transpose(2, 3)
            mixed = scores.softmax(-1) @ v
        return self.out_proj(mixed.transpose(1, 2).flatten(2))


class EncoderLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.self_attn, self.self_attn_layer_norm = Attention(), nn.LayerNorm(WIDTH)
        self.fc1, self.fc2 = nn.Linear(WIDTH, HIDDEN), nn.Linear(HIDDEN, WIDTH)
        self.final_layer_norm = nn.LayerNorm(WIDTH)

    def forward(self, x: Tensor, position: Tensor) -> Tensor:
        return self.feed_forward(self.attend(x, position))

    def attend(self, x: Tensor, position: Tensor) -> Tensor:
        placed = x + position
        return self.self_attn_layer_norm(x + self.self_attn(placed, placed, x))

    def feed_forward(self, x: Tensor) -> Tensor:
        return self.final_layer_norm(x + self.fc2(self.fc1(x).relu_()))


class DecoderLayer(EncoderLayer):
    def __init__(self) -> None:
        super().__init__()
        self.encoder_attn, self.encoder_attn_layer_norm = Attention(), nn.LayerNorm(WIDTH)

    def forward(self, x: Tensor, position: Tensor, keys: Tensor, values: Tensor) -> Tensor:  # type: ignore[override]
        x = self.attend(x, position)
        return self.feed_forward(
            self.encoder_attn_layer_norm(x + self.encoder_attn(x + position, keys, values))
        )


class Detr(nn.Module):
    """Has random weights when built; `detr_checkpoint.load_detr` gives the published ones.

    After `half()` PyTorch's norms and attention still accumulate in FP32.
    """

    category_ids: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.trunk = ResNet50()
        self.input_projection = nn.Conv2d(2048, WIDTH, 1)
        self.encoder = nn.ModuleList(EncoderLayer() for _ in range(LAYERS))
        self.decoder = nn.ModuleList(DecoderLayer() for _ in range(LAYERS))
        self.queries = nn.Parameter(torch.randn(QUERIES, WIDTH))
        self.norm = nn.LayerNorm(WIDTH)
        self.classifier = nn.Linear(WIDTH, LOGITS)
        self.box_layers = nn.ModuleList(nn.Linear(WIDTH, outputs) for outputs in (WIDTH, WIDTH, 4))
        self.register_buffer("category_ids", torch.tensor(CATEGORY_IDS), persistent=False)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.requires_grad_(False).eval()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """pixels: (B, 3, H, W), resized and normalised as `DETR_R50.preprocessing` says.

        Returns boxes (B, 100, 4), corners from 0 to 1; scores (B, 100); class ids (B, 100) into `LABELS`.
        """
        features = self.input_projection(self.trunk(pixels))
        position = sine_position(features).to(features.dtype)
        memory = features.flatten(2).transpose(1, 2)
        for layer in self.encoder:
            memory = layer(memory, position)
        keys = memory + position
        x = memory.new_zeros(memory.shape[0], QUERIES, WIDTH)
        for layer in self.decoder:
            x = layer(x, self.queries, keys, memory)
        return self._predict(self.norm(x))

    def _predict(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        scores, class_ids = self.classifier(x).float().softmax(-1).index_select(-1, self.category_ids).max(-1)
        first, second, last = cast("list[nn.Linear]", self.box_layers)
        # In FP16 the last layer's rounding alone would move a box by a pixel.
        box = F.linear(
            second(first(x).relu()).relu().float(), last.weight.float(), last.bias.float()
        ).sigmoid()
        return corners(box[..., :2], box[..., 2:]).clamp(0, 1), scores, class_ids


def sine_position(features: Tensor) -> Tensor:
    """The encoding (H * W, 256) of each cell of features (B, C, H, W): its row, then its column."""
    height, width = features.shape[2:]
    rows, columns = (_waves(size, features.device) for size in (height, width))
    both = [rows[:, None].expand(-1, width, -1), columns[None].expand(height, -1, -1)]
    return torch.cat(both, -1).flatten(0, 1)


def _waves(size: int, device: torch.device) -> Tensor:
    at = torch.arange(1, size + 1, device=device).float()
    rates = (torch.arange(WIDTH // 4, device=device) * (-4 / WIDTH * math.log(10000))).exp()
    angles = (at / (at[-1:] + 1e-6) * (2 * math.pi))[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
