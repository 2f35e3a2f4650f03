"""A node that is killed for real as it is about to make one of its calls to the operator.

Usage: DIRECTORY CALL METHOD ARGUMENTS, the last a JSON object.
"""

import json
import os
import signal
import sys

from arknode import Node
from arknode.adapters.arkade import ArkadeClient

if __name__ == "__main__":
    directory, call, method, arguments = sys.argv[1:]
    setattr(ArkadeClient, call, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    with Node.open(directory, automatic=False) as node:
        getattr(node, method)(**json.loads(arguments)).result(timeout=90)
