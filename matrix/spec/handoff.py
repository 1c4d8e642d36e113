"""The key that has a job write a checkpoint on one torch and read it on another."""

from collections.abc import Mapping

from matrix.core.place import Params
from matrix.spec import fields

FOLDER = "handoff"  # the placeholder
WRITER = "written_by"  # the param


def without_the_writer(params: Mapping[str, str]) -> Params:
    return Params({name: value for name, value in params.items() if name != WRITER})


class Handoff(fields.Model):
    write: fields.Arguments
    """The further arguments that make the program save into `{handoff}`."""
    read: fields.Arguments
    """The further arguments that make it resume from `{handoff}`."""
    write_world_size: fields.Size | None = None
    """The writer's world size, in place of the cell's."""
    read_world_size: fields.Size | None = None
    """The reader's world size, in place of the cell's."""
