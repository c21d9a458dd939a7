"""Rows as vectors: every code one-hot, then the offsets. No training step loops over columns."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from synthlake.domain.layout import Layout, Rows
from synthlake.nn.feed import on_device
from synthlake.nn.parts import drawn


class Space(nn.Module):
    """The layout as tensors, which follow a network to its device and are not saved with it."""

    owner: Tensor
    starts: Tensor
    lasts: Tensor
    member: Tensor
    prior: Tensor
    class_shares: Tensor
    with_offset: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self.codes = layout.width
        self.width = layout.width + len(layout.with_offset)
        self.classes = len(layout.class_shares)
        buffers = {
            "owner": torch.tensor(layout.owner),
            "starts": torch.tensor(layout.starts),
            "lasts": torch.tensor(layout.starts + layout.sizes - 1),
            "member": torch.eye(len(layout.sizes))[layout.owner],
            "prior": torch.tensor(
                np.where(layout.class_codes, np.log(layout.shares), -1e4)
            ).float(),
            "class_shares": torch.tensor(layout.class_shares).float(),
            "with_offset": torch.tensor(layout.with_offset),
        }
        for name, value in buffers.items():
            self.register_buffer(name, value, persistent=False)

    def softmax(self, logits: Tensor) -> Tensor:
        """Within each feature. The clamp keeps exp finite without a maximum per feature."""
        odds = logits.clamp(-30, 30).exp_()
        return odds * ((odds @ self.member).reciprocal() @ self.member.T)

    def log_likelihood(self, logits: Tensor, flat: Tensor) -> Tensor:
        """Rows × features."""
        logits = logits.clamp(-30, 30)
        return logits.gather(1, flat) - (logits.exp() @ self.member).log()

    def draw(self, shares: Tensor) -> Tensor:
        """One flat code per feature. The running sum passes f as feature f ends."""
        ends = shares.detach().cumsum(1)
        top = ends[:, self.lasts]
        found = torch.searchsorted(ends, top - 1e-4 - 0.9998 * torch.rand_like(top))
        return found.clamp(self.starts, self.lasts)

    def one_hot(self, flat: Tensor) -> Tensor:
        return torch.zeros(len(flat), self.codes, device=flat.device).scatter_(1, flat, 1.0)

    def vectors(self, flat: Tensor, offsets: Tensor) -> Tensor:
        hot = self.one_hot(flat)
        return torch.cat([hot, offsets], 1) if offsets.shape[1] else hot

    def rows(self, odds: Tensor, offsets: Tensor, uniform: Tensor) -> Rows:
        """Sampled rows. Each argument has a column for each of them."""
        codes = map(drawn, odds.split(self.layout.sizes.tolist()), uniform)
        return Rows(torch.stack(list(codes)).short().numpy().T, offsets.numpy().T)

    def draw_classes(self, size: int) -> Tensor:
        return torch.multinomial(self.class_shares, size, replacement=True)


class Data:
    """Real rows on the training device, as flat codes that a batch turns into vectors."""

    def __init__(self, space: Space, rows: Rows) -> None:
        device, layout = space.owner.device, space.layout
        self.space = space
        self.flat = on_device(rows.codes + layout.starts.astype(np.int32), device)
        self.offsets = on_device(rows.offsets, device)
        self.classes = on_device(layout.class_of(rows.codes), device)

    @cached_property
    def _by_class(self) -> tuple[Tensor, Tensor]:
        return self.classes.argsort(stable=True), torch.bincount(self.classes)

    def __len__(self) -> int:
        return len(self.flat)

    def __getitem__(self, index: Tensor | slice) -> Tensor:
        return self.space.vectors(self.flat[index].long(), self.offsets[index])

    def pick(self, size: int) -> Tensor:
        return torch.randint(len(self), (size,), device=self.flat.device)

    def pick_by_class(self, size: int) -> Tensor:
        """Rows with rare classes favoured, for a network that is told each row's class."""
        order, sizes = self._by_class
        group = torch.multinomial(sizes.sqrt(), size, replacement=True)
        return order[draw_within(sizes, group)]


def draw_within(sizes: Tensor, group: Tensor) -> Tensor:
    """A place in each given group, where groups of these sizes lie end to end."""
    place = torch.randint(2**62, group.shape, device=group.device) % sizes[group]
    return (sizes.cumsum(0) - sizes)[group] + place
