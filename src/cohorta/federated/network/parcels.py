"""Our bytes inside Flower's messages, which travel as a tree of three objects."""

from collections.abc import Callable

from flwr.app import ConfigRecord, Message, Metadata, RecordDict
from flwr.app.message import make_message
from flwr.proto.message_pb2 import ObjectTree
from flwr.supercore.date import now
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects, get_object_tree, iterate_object_tree
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents

from cohorta.federated.messages import RefusedError, require

_OBJECTS = 3
_FOREIGN = "it is not a cohorta message"


def wrap(
    content: bytes, run: int, source: int, target: int, life: float, group: str, reply_to: str = ""
) -> tuple[Message, ObjectTree, dict[str, bytes]]:
    """The message, the tree of its objects, and each one's bytes by its identifier."""
    metadata = Metadata(run, "", source, target, reply_to, group, now().timestamp(), life, "query")
    message = make_message(metadata, RecordDict({"cohorta": ConfigRecord({"content": content})}))
    metadata.__dict__["_message_id"] = message.object_id
    objects = {name: own.deflate() for name, own in get_all_nested_objects(message).items()}
    return message, get_object_tree(message), objects


def unwrap(tree: ObjectTree, fetch: Callable[[str], bytes | None]) -> bytes | None:
    """None while an object is still on its way."""
    names = [node.object_id for node in iterate_object_tree(tree)]
    require(len(names) == _OBJECTS, _FOREIGN)
    objects = {name: found for name in names if (found := fetch(name))}
    if len(objects) < _OBJECTS:
        return None
    try:
        message = inflate_object_from_contents(tree.object_id, objects)
        content = message.content["cohorta"]["content"] if isinstance(message, Message) else None
    except Exception:  # Flower raises many kinds, on bytes that are somebody else's.
        content = None
    if not isinstance(content, bytes):
        raise RefusedError(_FOREIGN)
    return content
