"""What `group=` adds to a load: each rank reads a share of the model, and gets the rest.

The native module plans the shares, and holds their bytes. `coordinator` keeps the ranks in step and
spreads a failure, `copies` finds which ranks have the same files, and `exchange` moves the bytes.
`group` puts those together for one call, and `streaming` for a stream.
"""

import sys
from typing import Any

from loadcombine._adapters.collectives import Collectives, not_a_member
from loadcombine._ranks.alone import Ranks


def _collectives_of(group: Any) -> Collectives:
    """A framework that is not imported can have made no group."""
    torch = sys.modules.get("torch.distributed")
    paddle = sys.modules.get("paddle.distributed.communication.group")
    if torch and torch.is_available():
        if isinstance(group, torch.ProcessGroup):
            from loadcombine._adapters.torch_collectives import TorchCollectives

            return TorchCollectives(group)
        if isinstance(group, int) and group == torch.GroupMember.NON_GROUP_MEMBER:
            raise not_a_member()
    if paddle and isinstance(group, paddle.Group):
        from loadcombine._adapters.paddle_collectives import PaddleCollectives

        return PaddleCollectives(group)
    raise TypeError(
        "group must be a process group, such as torch.distributed.group.WORLD or "
        f"paddle.distributed.get_group(), not {type(group).__name__}"
    )


def ranks_of(group: Any) -> Ranks:
    """Enter it before anything that can fail, so that the other ranks hear of that."""
    collectives = None if group is None else _collectives_of(group)
    if collectives is None or len(collectives.job_ranks) == 1:
        return Ranks()
    from loadcombine._ranks.group import GroupOfRanks

    return GroupOfRanks(collectives)
