"""All that we use of Ray's private modules. Any of it may be gone in another release of Ray."""

import importlib
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ray

from matrix.core.errors import InfraError


def _find(module: str, *names: str) -> Any:
    try:
        found = importlib.import_module(f"ray._private.{module}")
        for name in names:
            found = getattr(found, name)
    except (ImportError, AttributeError):
        return None
    return found


def _replace(owner: Any, name: str, value: object) -> bool:
    if there := hasattr(owner, name):
        setattr(owner, name, value)
    return there


def available_resources_by_node() -> dict[str, dict[str, float]] | None:
    """Return what is free on each node, or None if this Ray does not say."""
    ask = _find("state", "available_resources_per_node")
    return ask() if ask else None


def keep_out_of_the_way(on_notice: Callable[[dict[str, Any], bool], None]) -> None:
    # Even without `log_to_driver`, Ray prints its notices to stdout, which belongs to our results.
    _replace(_find("worker"), "print_to_stdstream", on_notice)
    # Ray's own answer to SIGTERM exits with another code than ours, before the results are written.
    _replace(_find("utils"), "set_sigterm_handler", lambda sigterm_handler: None)


def job_config(import_path: list[str]) -> Any:
    """Set the workers' path. Ray would put our working folder first, where a matrix.py hides us."""

    class WithOurPath(ray.job_config.JobConfig):
        def _serialize(self) -> Any:
            self._py_driver_sys_path = import_path
            return super()._serialize()

    return WithOurPath()


def prepare_to_join() -> None:
    # The head of Ray 2.59 or 2.60 uses a token that it finds. A driver that names its address does not.
    setup = "authentication.authentication_token_setup"
    if use_a_token_at_hand := _find(setup, "maybe_enable_token_auth_if_token_available"):
        use_a_token_at_hand(warn_if_disabled=False)


def prepare_to_embed() -> None:
    node = _find("node", "Node")
    # It asks cloud metadata addresses who it is, and no setting stops it.
    if not _replace(node, "start_api_server", _do_nothing):
        raise InfraError(
            f"Ray {ray.__version__} cannot be kept to this machine; use `ray start` and --address"
        )
    # These serve an autoscaler and the driver's console, and we have no use for either.
    _replace(node, "start_monitor", _do_nothing)
    _replace(node, "start_log_monitor", _do_nothing)
    # `timeout` and CI runners signal our whole process group. Were Ray to die first, we would hang on it.
    _replace(_find("services"), "ConsolePopen", partial(subprocess.Popen, start_new_session=True))
    _leave_out_the_agents()


def _do_nothing(*args: Any, **kwargs: Any) -> None:
    return None


def _leave_out_the_agents() -> None:
    """Keep Ray from starting its agents, which we do not use and which are half of its start."""
    idle = subprocess.list2cmdline([sys.executable, "-SI", str(Path(__file__).with_name("idle_agent.py"))])
    start = _find("services", "start_ray_process")

    def start_without_agents(command: list[str], *args: Any, **kwargs: Any) -> Any:
        if os.path.basename(command[0]) == "raylet":
            # It insists on agents, and waits for their ports unless told some.
            command = [*command, f"--dashboard_agent_command={idle}", f"--runtime_env_agent_command={idle}"]
            ports = ("metrics_agent", "metrics_export", "dashboard_agent_listen", "runtime_env_agent")
            command += [f"--{name}_port=1" for name in ports]
            command += ["--undefok=dashboard_agent_listen_port"]  # a flag that older releases lack
        return start(command, *args, **kwargs)

    _replace(_find("services"), "start_ray_process", start_without_agents)
