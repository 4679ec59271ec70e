"""The multi-scale bridge: one context gathered from all scales, and read back by each."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lapformer.nn.attention import context
from lapformer.nn.layers import FeedForward, LayerNorm


class BridgeLevel(nn.Module):
    def __init__(self, width: int, context_width: int) -> None:
        super().__init__()
        self.context_width, self.queries_per_token = context_width, width // context_width
        self.keys = nn.Linear(width, context_width)
        self.values = nn.Linear(width, context_width)
        self.queries = nn.Linear(width, width)
        self.norm = LayerNorm(width)
        self.feed_forward = FeedForward(width)

    def gather(self, x: Tensor) -> Tensor:
        """(B, H, W, C) -> (B, D, D)."""
        tokens = x.flatten(1, 2)
        return context(self.keys(tokens), self.values(tokens))

    def forward(self, x: Tensor, shared: Tensor) -> Tensor:
        batch, entries, count = x.shape[0], self.context_width, self.queries_per_token
        # Channel c·m + j is entry c of query j.
        queries = self.queries(x).view(batch, -1, entries, count).transpose(2, 3)
        answers = queries.reshape(batch, -1, entries).softmax(dim=2) @ shared
        x = x + answers.view(batch, -1, count, entries).transpose(2, 3).reshape(x.shape)
        return x + self.feed_forward(self.norm(x))


class Bridge(nn.Module):
    """Joins the stages that have transformer blocks; the others pass through."""

    def __init__(self, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        self.stages = [stage for stage, depth in enumerate(depths) if depth]
        self.levels = nn.ModuleList(BridgeLevel(widths[stage], widths[0]) for stage in self.stages)

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        levels: dict[int, BridgeLevel] = dict(zip(self.stages, self.levels, strict=True))  # type: ignore[arg-type]
        shared = torch.stack([level.gather(features[i]) for i, level in levels.items()]).sum(dim=0)
        return [levels[i](x, shared) if i in levels else x for i, x in enumerate(features)]
