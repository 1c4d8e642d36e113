"""Joining a cluster, or starting a private one that keeps to this machine."""

import contextlib
import ipaddress
import logging
import os
import secrets
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from matrix.cluster import local, mismatch
from matrix.cluster.nodes import Nodes
from matrix.core.errors import InfraError
from matrix.core.stopping import signals_deferred, signals_ignored
from matrix.core.text import wrap
from matrix.rankside.in_keeper.strays import OWNER_VARIABLE
from matrix.supervision.keepers import RootKeeper

logger = logging.getLogger(__name__)
_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
_EMBEDDED = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this binds to loopback on Linux too
    "RAY_AUTH_MODE": "token",  # the first Rays to have tokens do not ask for one by default
    "SPT_NOENV": "1",  # or a worker's new title overwrites the variables by which we find it
    "RAY_worker_niceness": "0",
    "RAY_worker_oom_score_adjustment": "0",  # or actors would be as quick to die as ranks
    "RAY_memory_monitor_refresh_ms": "0",  # it would kill an actor for its rank's appetite
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
}
_PACKAGE = Path(__file__).resolve().parent.parent
_OBJECT_STORE_BYTES = 300 << 20
_MANY_ACTORS = "worker processes have been started"  # more ranks than cores is our normal state


@contextlib.contextmanager
def connected(address: str | None, gpu_model: str | None = None, one_kind: bool = False) -> Iterator[Nodes]:
    """Ray is imported only here, once the variables that it reads at its import are set."""
    os.environ.update(_ALWAYS)
    stack = contextlib.ExitStack()
    try:
        if address is None:
            _start_embedded(stack)
        else:
            _join(address, stack)
        from matrix.cluster.ray_nodes import RayNodes

        yield RayNodes(address, gpu_model, one_kind)
    finally:
        logger.debug("leaving Ray")
        with signals_ignored():
            stack.close()


def _start_embedded(stack: contextlib.ExitStack) -> None:
    os.environ.update(_EMBEDDED)
    os.environ.pop("RAY_ADDRESS", None)
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)  # or Ray writes one into the home folder
    keeper = RootKeeper(ends_strays=True)  # removes Ray's files and processes even if we are killed
    stack.callback(keeper.close)
    os.environ[OWNER_VARIABLE] = keeper.scratch

    import ray

    from matrix.cluster import ray_internals

    ray_internals.prepare_to_embed()
    stack.callback(ray.shutdown)
    try:
        _init(
            address="local",
            num_cpus=local.cores(),
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            _temp_dir=f"{keeper.scratch}/r",  # Ray opens its own folder to everyone, so ours stays around it
            job_config=ray_internals.job_config([str(_PACKAGE.parent)]),
        )
    except Exception as error:
        raise InfraError(f"the embedded Ray did not start: {error}") from error
    if exposed := listening_beyond_loopback(psutil.Process()):
        raise InfraError(
            f"the embedded Ray {ray.__version__} listened beyond this machine ({', '.join(exposed)}), "
            "so it was stopped. Install a later Ray, or use `ray start` and --address"
        )


def listening_beyond_loopback(root: psutil.Process) -> list[str]:
    """Whoever reaches one of Ray's ports may be able to run code through it."""
    exposed = []
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            for end in (s.laddr for s in process.net_connections("tcp") if s.status == psutil.CONN_LISTEN):
                if end and not ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback:
                    exposed.append(f"{process.name()} on {end.ip} port {end.port}")
    return exposed


def _join(address: str, stack: contextlib.ExitStack) -> None:
    import ray

    from matrix.cluster import ray_internals

    ray_internals.prepare_to_join()
    stack.callback(ray.shutdown)
    try:
        # The nodes run this very code, whichever version is installed there.
        _init(
            address=address,
            runtime_env={"py_modules": [str(_PACKAGE)], "excludes": ["catalogue", "__pycache__"]},
            job_config=ray_internals.job_config([]),
        )
    except Exception as error:
        raise InfraError(f"cannot join the cluster at {address}: {_advice(error)}") from error


def _init(**options: Any) -> None:
    import ray

    from matrix.cluster import ray_internals

    ray_internals.keep_out_of_the_way(_pass_on_notice)
    logger.debug("connecting to Ray %s at %s", ray.__version__, options["address"])
    with signals_deferred():  # shutting down a half-connected Ray crashes
        ray.init(log_to_driver=False, logging_level=logging.ERROR, **options)


def _pass_on_notice(data: dict[str, Any], ignore_prefix: bool) -> None:
    for notice in data["lines"]:
        if _MANY_ACTORS not in notice:
            print(wrap(f"Ray says: {notice}", lines=4), file=sys.stderr)


def _advice(error: Exception) -> str:
    import ray

    text = " ".join(str(error).split())
    if mending := mismatch.advice(text, ray.__version__):
        return mending
    # Before 2.61, Ray wraps the refusal in an error that says only that it failed to connect.
    if "token" in text.lower() or "AuthenticationError" in "".join(traceback.format_exception(error)):
        return (
            "its token is missing or wrong. Copy ~/.ray/auth_token from the head, or set RAY_AUTH_TOKEN. "
            "Before Ray 2.59, also set RAY_AUTH_MODE=token"
        )
    return text
