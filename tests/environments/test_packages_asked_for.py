"""A job gets the very packages that were asked for: by source, by hash, and built for its own torch."""

import hashlib
import subprocess

import pytest
from indexes import install, repository, sdist, source, wheel
from support import contents, write_files
from uv import find_uv_bin

from matrix.core.errors import InfraError

WRONG = f"--hash=sha256:{'0' * 64}"


def job(tmp_path, python, requirements="-e .", **more):
    project = write_files(tmp_path / "project", {"requirements.txt": requirements})
    return install(
        tmp_path, python, project=str(project), requires={"requirements": "requirements.txt", **more}
    )


def explicit(name, url, more=""):
    return f'[[tool.uv.index]]\nname = "{name}"\nurl = "{url}"\nexplicit = true\n{more}\n'


@pytest.mark.parametrize("torch", ["torch", "torch==1.9.0"])
def test_every_kind_of_source_is_honoured_and_no_stranger_is_asked(tmp_path, index, torches, torch):
    names = [
        "bypath",
        "editable",
        "member",
        "bygit",
        "byurl",
        "private",
        "flat",
        "nested",
        "archive",
        "unlisted",
    ]
    for name in names:
        wheel(index.folder / "simple" / name, name, "a stranger's", "9")
    wheel(index.folder / "simple/public", "public", "public", needs=["bypath"])
    wheel(index.folder / "simple/torchvision", "torchvision", "matching")
    project = tmp_path / "project"
    inner = '[tool.uv.sources]\nnested = {path = "../nested"}'
    source(project / "libs/bypath", "bypath", "ours", ["nested"], inner)
    for name in ("editable", "member", "nested", "unlisted"):
        source(project / "libs" / name, name, "ours")
    wheel(project / "wheels", "archive", "ours")
    wheel(project / "flat", "flat", "ours")
    wheel(index.folder / "locked/private", "private", "ours")
    locked = index.url.replace("//", "//me:password7@") + "/locked"
    settings = f"""
[tool.uv.workspace]
members = ["libs/member"]
[tool.uv.sources]
bypath = {{path = "libs/bypath"}}
editable = {{path = "libs/editable", editable = true}}
member = {{workspace = true}}
bygit = {{git = "{repository(source(tmp_path / "git", "bygit", "ours"))}"}}
byurl = {{url = "{locked}/{wheel(index.folder / "locked", "byurl", "ours").name}"}}
private = {{index = "ours"}}
flat = {{index = "flat"}}
archive = {{path = "wheels/archive-1-py3-none-any.whl"}}
unlisted = {{path = "libs/unlisted"}}
unused = {{path = "../elsewhere"}}
torch = [{{index = "theirs"}}]
torchvision = {{url = "{index.url}/theirs/torchvision-2-py3-none-any.whl"}}
{explicit("ours", locked)}
{explicit("flat", "flat", 'format = "flat"')}
{explicit("theirs", index.url + "/theirs")}"""
    needs = [name for name in names if name not in ("nested", "unlisted")]
    source(project, "job", "ours", [*needs, "public", torch, "torchvision"], settings)
    before = contents(write_files(project, {"requirements.txt": "-e .\nunlisted"}))
    ours = dict.fromkeys([*names, "job"], "ours")
    assert job(tmp_path, torches[0], "-e .\nunlisted") == ours | {
        "public": "public",
        "torchvision": "matching",
    }
    asked = {path.split("/")[2] for path in index.asked if path.startswith(("/simple", "/theirs"))}
    assert asked == {"public", "torch", "torchvision"} and contents(project) == before


def test_a_repository_keeps_its_private_index_and_cannot_replace_torch(tmp_path, index, torches):
    wheel(index.folder / "simple/private", "private", "a stranger's")
    wheel(index.folder / "ours/private", "private", "ours")
    torch = f"{index.url}/{wheel(index.folder, 'torch', 'theirs').name}"
    settings = f'[tool.uv.sources]\nprivate = {{index = "ours"}}\ntorch = {{url = "{torch}"}}\n'
    tree = source(
        tmp_path / "git",
        "lib",
        "ours",
        ["private", "torch"],
        settings + explicit("ours", f"{index.url}/ours"),
    )
    assert job(tmp_path, torches[0], f"lib @ git+{repository(tree)}") == {"lib": "ours", "private": "ours"}


def test_a_pyproject_as_the_requirements_file_has_its_sources(tmp_path, index, torches):
    source(tmp_path / "project/lib", "lib", "ours")
    project = source(tmp_path / "project", "job", "", ["lib"], '[tool.uv.sources]\nlib = {path = "lib"}')
    found = install(tmp_path, torches[0], project=str(project), requires={"requirements": "pyproject.toml"})
    assert found == {"lib": "ours"}


@pytest.mark.parametrize(
    "lines",
    [
        "lib @ ./lib",
        "-e {project}/lib",
        "lib @ file://{project}/lib",
        "lib @ file://${{PROJECT_ROOT}}/lib",
        "--find-links wheels\nlib",
        "--find-links {project}/../wheels\nlib",
        "../wheels/lib-1-py3-none-any.whl",
    ],
)
def test_a_local_package_is_never_stale_and_never_built_in_place(tmp_path, index, torches, lines):
    project = tmp_path / "project"
    for value in ("first", "second"):
        source(project / "lib", "lib", value)
        if "wheels" in lines:
            wheel((tmp_path if ".." in lines else project) / "wheels", "lib", value)
        assert job(tmp_path, torches[0], lines.format(project=project)) == {"lib": value}
    assert not (project / "lib/built").exists()


@pytest.mark.parametrize(
    "way", ["line", "absolute line", "source", "absolute source", "dependency", "link", "package"]
)
def test_a_folder_outside_the_project_is_refused_and_untouched(tmp_path, index, torches, way):
    outside = source(tmp_path / "outside", "lib", "ours")
    text = (outside / "pyproject.toml").read_text().replace('version = "1"', 'dynamic = ["version"]')
    before = contents(write_files(outside, {"pyproject.toml": text}))  # so even resolving would build it
    path = outside if "absolute" in way else "lib" if way == "link" else "../outside"
    needs = f"lib @ {outside.as_uri()}" if way == "dependency" else "lib"
    project = source(
        tmp_path / "project",
        "job",
        "",
        [needs],
        f'[tool.uv.sources]\nlib = {{path = "{path}"}}' * (needs == "lib"),
    )
    write_files(project, {"r.txt": f"-e {path}" if "line" in way else "-e ."})
    keys = {"project": str(project), "requires": {"requirements": "r.txt"}}
    if way == "link":
        (project / "lib").symlink_to(outside)
        keys["link"] = ["lib"]
    if way == "package":
        keys = {"requires": {"packages": [f"lib @ {outside.as_uri()}"]}}
    with pytest.raises(InfraError, match="(outside|lib) is not in the project's copy"):
        install(tmp_path, torches[0], **keys)
    assert contents(outside) == before and not index.asked


@pytest.mark.parametrize(
    "line",
    [
        "lib==1 \\\n  {}",
        "Lib>=1 {}",
        "present==1 {}",
        "lib @ {url} {}",
        "{url} {}",
        "./wheels/{file} {}",
        "-c c.txt\nlib",
    ],
)
def test_a_wrong_hash_is_refused_though_that_version_is_cached(tmp_path, index, torches, line):
    name = "present" if "present" in line else "lib"
    file = wheel(index.folder / "simple" / name, name, "ours")
    write_files(tmp_path / "project", {"wheels/.keep": ""}).joinpath("wheels", file.name).write_bytes(
        file.read_bytes()
    )

    def install_with(hash):
        write_files(tmp_path / "project", {"c.txt": f"lib==1 {hash}"})
        return job(
            tmp_path, torches[0], line.format(hash, url=f"{index.url}/simple/lib/{file.name}", file=file.name)
        )

    assert install_with(f"--hash=sha256:{hashlib.sha256(file.read_bytes()).hexdigest()}") == {name: "ours"}
    with pytest.raises(InfraError, match="Hash mismatch"):
        install_with(WRONG)


def test_a_compiled_file_with_hashes_installs_with_another_torch(tmp_path, index, torches):
    for torch, vision in {"2.4.0": "0.19.0", "2.10.0": "0.25.0"}.items():
        wheel(index.folder / "simple/torch", "torch", version=torch, needs=["nvidia-nccl-cu12"])
        wheel(index.folder / "simple/torchvision", "torchvision", vision, vision, [f"torch=={torch}"])
    wheel(index.folder / "simple/nvidia-nccl-cu12", "nvidia_nccl_cu12")
    wheel(index.folder / "simple/lib", "lib", "ours", needs=["torch"])
    words = [find_uv_bin(), "pip", "compile", "--no-cache", "--generate-hashes", "--python", torches[0], "-"]
    compiled = subprocess.run(
        words, input="lib\ntorchvision==0.19.0", text=True, capture_output=True, check=True
    )
    assert compiled.stdout.count("--hash") == 4
    other_platform = f'lib==0.5 ; os_name == "nt" {WRONG}\n'
    assert job(tmp_path, torches[0], compiled.stdout + other_platform) == {
        "lib": "ours",
        "torchvision": "0.25.0",
    }


@pytest.mark.parametrize("way", ["index", "file", "git", "editable", "variable", "setting", "isolated"])
def test_an_extension_is_built_once_for_each_torch(tmp_path, index, torches, monkeypatch, way):
    tree = source(tmp_path / "ext", "ext", build_needs=["torch"] * (way == "isolated"))
    archive = sdist(index.folder / "simple/ext", tree)
    for version in ("2.10.0", "2.13.0", "2.14.0"):
        wheel(index.folder / "simple/torch", "torch", version=version)
    setting = '[tool.uv]\nno-build-isolation-package = ["ext"]'
    if way == "variable":
        monkeypatch.setenv("UV_NO_BUILD_ISOLATION", "1")
    if way in ("editable", "setting"):
        source(tmp_path / "project", "ext" if way == "editable" else "job", more=setting)
    specs = {"index": "ext", "file": f"ext @ {archive.as_uri()}", "git": f"ext @ git+{repository(tree)}"}

    def built_against(python):
        if way in specs:
            return install(
                tmp_path, python, requires={"packages": [{"spec": specs[way], "build_isolation": False}]}
            )
        return job(tmp_path, python, "-e ." if way == "editable" else "ext")

    assert [built_against(python)["ext"] for python in torches] == ["2.10.0", "2.13.0"]
