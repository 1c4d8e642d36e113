"""Launchers that extend torch's elastic agent borrowed its way to find a port."""

import sys

if "--get-free-port" in sys.argv:
    from torch.distributed.elastic.utils.distributed import get_free_port as find_port
else:
    from torch.distributed.elastic.agent.server.api import _get_socket_with_port as find_port

assert callable(find_port)
