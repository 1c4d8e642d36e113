"""What a run folder says of its run as a whole, and what must stay out of it."""

import datetime
import os
import platform
import re
from dataclasses import replace

from matrix.core import url_secrets
from matrix.core.redaction import Redactor, storable
from matrix.engine import records
from matrix.environments import pip_conf
from matrix.planning.plan import Plan
from matrix.spec.commits import project_at
from matrix.spec.secrets import learn_from
from matrix.store.results import BackendInfo, RunInfo, TorchInfo

_SETTING_WITH_A_URL = re.compile(r"\b(?:url|git) *=.*")


def redactor_for(plan: Plan) -> Redactor:
    redactor = Redactor(os.environ, *(backend.env for backend in plan.backends))
    for torch in plan.torches:
        redactor.learn(dict(torch.env))
        url_secrets.teach(redactor, " ".join([torch.index or "", *(each.spec for each in torch.packages)]))
    met = dict.fromkeys((cell.scenario, cell.torch) for cell in plan.cells if not cell.scenario.built_in)
    texts = {torch.dependencies.declared.text for _, torch in met if torch.dependencies}
    for text in (*texts, *plan.options.upgrade, *pip_conf.indexes().lines):
        url_secrets.teach(redactor, text)
    projects = {(each, project_at(each.project, torch.project)) for each, torch in met if each.project}
    for entry in (entry for _, project in projects for entry in project.entries):
        if entry.name in ("pyproject.toml", "uv.toml"):  # its indexes are copied into the target's lock
            url_secrets.teach(
                redactor,
                "\n".join(_SETTING_WITH_A_URL.findall((entry.content or b"").decode(errors="replace"))),
            )
    at_commits = [replace(each, project=project) for each, project in projects if project is not each.project]
    learn_from([*plan.scenarios, *at_commits], redactor)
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
