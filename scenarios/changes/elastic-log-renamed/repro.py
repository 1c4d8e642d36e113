"""Launchers that extend torch's elastic agent borrowed its logger."""

import sys

if "--logger" in sys.argv:
    from torch.distributed.elastic.agent.server.api import logger as log
else:
    from torch.distributed.elastic.agent.server.api import log

log.debug("imported")
