"""The encoder-decoder LSTM: Kang et al., section 4.2."""

import torch
from torch import Tensor, nn


class EdLstm(nn.Module):
    """The encoder reads a tubelet forwards. From its last state, the decoder reads it backwards."""

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.encoder = nn.LSTM(inputs, units, batch_first=True)
        self.decoder = nn.LSTM(inputs, units, batch_first=True)

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Tensor:
        """features: (N, T, inputs); lengths: (N,), where tubelets are padded at their ends.

        Returns the decoder's output for each frame, in the frames' order: (N, T, units).
        """
        if lengths is None:
            return _read(self.decoder, features.flip(1), _read(self.encoder, features)[1])[0].flip(1)
        packed = nn.utils.rnn.pack_padded_sequence(features, lengths.cpu(), True, enforce_sorted=False)
        frames = torch.arange(features.shape[1], device=features.device)
        reverse = ((lengths[:, None] - 1 - frames) % features.shape[1])[..., None]
        outputs, _ = self.decoder(features.take_along_dim(reverse, 1), self.encoder(packed)[1])
        return outputs.take_along_dim(reverse, 1)


def _read(
    lstm: nn.LSTM, features: Tensor, state: tuple[Tensor, ...] = ()
) -> tuple[Tensor, tuple[Tensor, ...]]:
    if not torch.onnx.is_in_onnx_export():
        return lstm(features, state or None)
    # PyTorch's tracer would fix the number of frames. ONNX orders the gates input, output, forget, cell.
    inputs, hidden, *biases = (
        torch.cat([weight.chunk(4)[gate] for gate in (0, 3, 1, 2)])[None] for weight in lstm.parameters()
    )
    count, length, units = *features.shape[:2], lstm.hidden_size
    outputs, *last = torch.onnx.ops.symbolic_multi_out(
        "LSTM",
        [features.transpose(0, 1), inputs, hidden, torch.cat(biases, 1), *([None, *state] if state else [])],
        {"hidden_size": units},
        dtypes=[features.dtype] * 3,
        shapes=[[length, 1, count, units], [1, count, units], [1, count, units]],
    )
    return outputs[:, 0].transpose(0, 1), tuple(last)
