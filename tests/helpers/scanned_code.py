"""A project for the scan, from torch 2.5.1 to 2.13.0. Each line that it must report ends with its kind."""

FILES = {
    "aliases.py": """
        import functools, importlib
        import torch as th
        import torch.optim.lr_scheduler as schedules
        from torch.distributed._tensor import Shard
        from torch.onnx import dynamo_export  # removed
        from torch.optim.lr_scheduler import *
        from kit import compat
        from kit.compat import Steps

        Decay = schedules.StepLR
        options = {"step_size": 3, "verbose": False}
        Decay(None, 3, verbose=False)  # signature
        Decay(None, 3)
        Decay(None, **options)  # signature
        Steps(None, 3, 0.1, -1, False)  # signature
        compat.schedules.StepLR(None, 3, verbose=False)  # signature
        LambdaLR(None, None, verbose=False)  # signature
        functools.partial(Decay, verbose=False)  # signature
        functools.partial(Decay, step_size=3)
        schedules.ReduceLROnPlateau(None, "min", 0.1, 10)
        getattr(th.onnx, "dynamo_export")  # removed
        getattr(th.onnx, "dynamo_export", None)
        importlib.import_module("torch.ao.quantization.quantize_pt2e")  # removed
        dynamo_export(None)
        assert Shard(0).is_shard() and Shard(0).dim == 0
        th.never_there
        th.load("a")  # default
        th.load("a", weights_only=True)
        th.export.export(None, ())  # default
        th.distributed.pipelining.ScheduleGPipe(None, 4)  # default
        th.distributed.all_gather_into_tensor(None, None)  # deprecated
        th.cuda.amp.autocast()
        th.zeros(2).refine_names("a")  # removed


        def shadowed(th, Decay):
            return th.load("a"), Decay(verbose=False)


        def forwarded(*args, **kwargs):
            return th.load(*args, **kwargs), Decay(*args, **kwargs)
    """,
    "src/kit/__init__.py": "from .bases import Plateau",
    "src/kit/compat.py": """
        from torch.optim import lr_scheduler as schedules
        from torch.optim.lr_scheduler import StepLR as Steps
    """,
    "src/kit/bases.py": """
        import torch


        class Plateau(torch.optim.lr_scheduler.ReduceLROnPlateau):
            pass


        class Rows(torch.utils.data.Sampler[int]):
            def __init__(self, rows):
                super().__init__(rows)  # signature
                torch.utils.data.Sampler.__init__(self, rows)  # signature
                super().__init__()
    """,
    "classes.py": """
        from typing import Optional
        from torch.optim.lr_scheduler import ReduceLROnPlateau
        from kit import Plateau


        class Patient(Plateau):
            def report(self):
                return self.verbose  # removed


        class Own(Plateau):
            def __init__(self, verbose):
                self.verbose, self.inner = verbose, ReduceLROnPlateau(None)

            def report(self):
                self.inner.is_better(1, 2)  # removed
                return self.verbose, self.patience


        def is_a_plateau(x):
            return isinstance(x, ReduceLROnPlateau)


        def look(hinted: Optional[ReduceLROnPlateau], quoted: "Plateau | None", unknown):
            hinted.is_better(1, 2)  # removed
            quoted.is_better(1, 2)  # removed
            unknown.is_better(1, 2)
            if is_a_plateau(unknown):
                unknown.is_better(1, 2)  # removed
            if hasattr(hinted, "is_better"):
                hinted.is_better(1, 2)


        Patient(None, verbose=True)  # signature
        Own(verbose=True)
    """,
    "src/kit/versions.py": """
        import operator
        from importlib import metadata
        import torch
        from packaging import version

        MAJOR, MINOR = map(int, torch.__version__.split(".")[:2])
        IS_OLD = version.parse(torch.__version__) < version.parse("2.7")
        SIGNS = {">=": operator.ge, "<": operator.lt}
        try:
            from torch.onnx import dynamo_export
            HAS_IT = True
        except ImportError:
            HAS_IT = False


        def at_least(wanted):
            if version.parse(wanted) > version.parse(metadata.version("torch")):
                return False
            return True


        def is_release(sign, wanted):
            return SIGNS[sign](version.parse(torch.__version__), version.parse(wanted))
    """,
    "src/kit/only_for_old.py": "from torch.onnx import dynamo_export",
    "src/kit/lazy.py": "from torch.onnx import dynamo_export  # removed",
    "checks.py": """
        import contextlib, os, typing
        import torch
        from kit.versions import HAS_IT, IS_OLD, MAJOR, MINOR, at_least, is_release
        from not_installed import is_torch_version

        if IS_OLD or HAS_IT or (MAJOR, MINOR) < (2, 9) or not at_least("2.9") or is_release("<", "2.9"):
            from kit import only_for_old
            torch.onnx.dynamo_export
        else:
            torch.onnx.dynamo_export  # removed
        if at_least("2.1") and is_release(">=", "2.1") and MINOR > 4:
            torch.onnx.dynamo_export  # removed
        if is_torch_version("new"):
            torch.onnx.dynamo_export
        else:
            torch.onnx.dynamo_export
        if os.environ.get("EXPORT") and torch.cuda.is_available():
            torch.onnx.dynamo_export  # removed
        EXPORT = False
        if EXPORT:
            torch.onnx.dynamo_export  # removed
        with torch.serialization.safe_globals([range]):
            torch.load("a")
        if typing.TYPE_CHECKING:
            from kit.lazy import *
            from torch.onnx import dynamo_export
        hasattr(torch.onnx, "dynamo_export") and torch.onnx.dynamo_export
        hasattr(torch, "onnx") and torch.onnx.dynamo_export  # removed
        with contextlib.suppress(AttributeError):
            torch.onnx.dynamo_export


        def the_old_way():
            return torch.onnx.dynamo_export


        def export():
            if torch.__version__ >= "2.9":
                return torch.onnx.export
            return the_old_way(), torch.onnx.dynamo_export


        def main():
            try:
                torch.onnx.dynamo_export  # removed
            except AttributeError:
                exit("cannot export")


        try:
            main()
        except Exception as error:
            print(error)


        def fall_back(results):
            try:
                from torch.export import export
            except ImportError:
                from torch.export import export_for_training
            try:
                from torch.export import never_there
            except ImportError:
                from torch.export import export_for_training  # removed
            try:
                from torch.onnx import dynamo_export  # removed
                from torch.export import export_for_training  # removed
            except ImportError as error:
                raise RuntimeError("cannot export") from error
            try:
                torch.optim.lr_scheduler.StepLR(None, 3, verbose=False)
            except TypeError:
                pass
            try:
                results.the_new_way()
            except AttributeError:
                torch.onnx.dynamo_export
            try:
                torch.load("a")  # default
            except FileNotFoundError:
                pass
            try:
                torch.onnx.dynamo_export  # removed
            except Exception as error:
                results.put(error)
    """,
    "patches.py": """
        import torch

        original = torch.onnx.disable_log  # removed
        torch.onnx.disable_log = original
        torch.onnx.enable_log = print
        torch.onnx.enable_log()
        torch._dynamo.config.optimize_ddp = False
        torch._dynamo.config.enable_cpp_guard_manager = True
        torch._inductor.config.abi_compatible = True  # removed
    """,
    # Each of its tests depends on all the assignments before it.
    "long.py": "import torch\ndef f(x):\n"
    + "".join(f"    if x == {n}: x = f(x) if x else {n + 1}\n" for n in range(80))
    + "    if x: torch.onnx.dynamo_export  # removed\n",
}
