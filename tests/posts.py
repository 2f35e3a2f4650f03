"""Commands as the other processes of 0.1.0 left them in a store."""

from arknode.messages.codec import encode
from arknode.messages.runtime import Post
from arknode.storage.meta import META
from arknode.storage.runtime import POSTS
from arknode.storage.txn import ordinal


def leave_post(txn, id, to, message):
    POSTS.put(txn, ordinal(META.add(txn, "posts")), Post(id, to, encode(message)))
