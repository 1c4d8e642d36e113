"""What a run folder says of its run as a whole, and what must stay out of it."""

import datetime
import os
import platform

from matrix.core import url_secrets
from matrix.core.redaction import Redactor, storable
from matrix.engine import records
from matrix.planning.plan import Plan
from matrix.spec.secrets import learn_from
from matrix.store.results import BackendInfo, RunInfo, TorchInfo


def redactor_for(plan: Plan) -> Redactor:
    redactor = Redactor(os.environ, *(backend.env for backend in plan.backends))
    for torch in plan.torches:
        redactor.learn(dict(torch.env))
        url_secrets.teach(redactor, " ".join([torch.index or "", *(each.spec for each in torch.packages)]))
    learn_from(plan.scenarios, redactor)
    return redactor


def describe_run(command: str, plan: Plan, earlier: RunInfo) -> RunInfo:
    options = {name: value for name, value in plan.given.items() if name not in ("out", "resume")}
    torches = {torch.label: torch for torch in earlier.torches} | {
        torch.label: TorchInfo(
            label=torch.label, version=torch.version, entry=entry, env=storable(dict(torch.env))
        )
        for torch, entry in plan.torches.items()
    }
    backends = {
        each.name: BackendInfo(backend=each.library, device=each.tensors, env=storable(each.env))
        for each in plan.backends
    }
    return RunInfo(
        started=earlier.started or datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
        cluster=earlier.cluster,
        platform=f"{platform.system()} {platform.release()} {platform.machine()}",
        options=options | {"command": command, "cwd": os.getcwd()},
        strict=plan.options.strict,
        torches=list(torches.values()),
        backends=earlier.backends | backends,
        scenarios=earlier.scenarios | {each.name: records.describe_scenario(each) for each in plan.scenarios},
    )
