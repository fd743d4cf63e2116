"""The installed package: its files, declared dependencies and `make setup`."""

import ast
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[1]
SHARED_DIRECTORIES = ("launch", "config", "rviz", "sim")
INDIRECT_MODULES = {"gz", "triton", "onnxruntime"}  # From Gazebo, CUDA's torch and the cuda extra.


def list_files(root, *directories):
    paths = (
        path
        for directory in directories
        for path in (root / directory).rglob("*")
        if path.is_file()
    )
    return {path.relative_to(root) for path in paths if "__pycache__" not in path.parts}


def test_every_file_is_installed_and_found(tmp_path):
    source, prefix = tmp_path / "source", tmp_path / "prefix"
    for directory in ("bio_vision", "resource", *SHARED_DIRECTORIES):
        shutil.copytree(ROOT / directory, source / directory)
    for name in ("setup.py", "setup.cfg", "package.xml"):
        shutil.copy(ROOT / name, source)
    install_options = [
        "--root",
        prefix,
        "--install-lib=lib",
        "--install-data=.",
        "--install-scripts=bin",
    ]
    install = [sys.executable, "setup.py", "install", "--no-compile", *install_options]
    subprocess.run(install, cwd=source, check=True, capture_output=True)
    assert list_files(prefix / "lib", "bio_vision") == list_files(ROOT, "bio_vision")
    assert list_files(prefix / "share/bio_vision", *SHARED_DIRECTORIES) == list_files(
        ROOT, *SHARED_DIRECTORIES
    )
    code = "from bio_vision.core.installed import *; print(find_shared_file('sim/worlds/cube.sdf'))"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=prefix / "lib", text=True)
    assert Path(output.strip()) == prefix / "share/bio_vision/sim/worlds/cube.sdf"


def walk_ast(path):
    return ast.walk(ast.parse(path.read_bytes()))


def test_every_import_is_declared():
    def normalize_names(names):
        return {re.split("[<>~=]", name)[0].lower().replace("-", "_") for name in names}

    imported = set()
    for node in (node for path in ROOT.glob("bio_vision/**/*.py") for node in walk_ast(path)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module] if hasattr(node, "module") else [n.name for n in node.names]
            imported |= {name.split(".")[0] for name in names}
    keywords = {n.arg: n.value for n in walk_ast(ROOT / "setup.py") if isinstance(n, ast.keyword)}
    pip_distributions = normalize_names(ast.literal_eval(keywords["install_requires"]))
    ros_packages = {
        element.text for element in ElementTree.parse(ROOT / "package.xml").iter("exec_depend")
    }
    pip_modules = {
        top
        for top, names in packages_distributions().items()
        if normalize_names(names) & pip_distributions
    }
    known = {"bio_vision", *sys.stdlib_module_names, *INDIRECT_MODULES}
    assert {"cv2", "rclpy"} <= imported
    assert imported - known - pip_distributions - pip_modules - ros_packages == set()


@pytest.mark.parametrize(
    ("driver", "variables", "source"),
    [
        ("", "CONDA=micromamba", "conda-forge"),
        ("", "CONDA=", "whl/cpu"),
        ("", "CONDA=micromamba ROS_DISTRO=jazzy", "whl/cpu"),
        ("", "CONDA=micromamba PYTHON=python3.12", "whl/cpu"),
        ("", "CONDA=micromamba TORCH=pypi", None),
        ("libcuda.so.1 (libc6,x86-64) => /lib/libcuda.so.1", "CONDA=micromamba", None),
    ],
)
def test_cuda_is_downloaded_only_for_a_gpu_or_on_request(tmp_path, driver, variables, source):
    (tmp_path / "ldconfig").write_text(f"#!/bin/sh\necho '{driver}'\n")
    (tmp_path / "ldconfig").chmod(0o755)
    make = ["make", "--dry-run", "setup", f"VENV={tmp_path}/venv", *variables.split()]
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    before_pypi = subprocess.check_output(make, cwd=ROOT, env=path, text=True).split("--editable")[
        0
    ]
    assert re.findall("conda-forge|whl/cpu", before_pypi) == ([source] if source else [])


@pytest.mark.parametrize(("pinned", "is_created"), [("3.11", False), ("3.99", True)])
def test_python_newer_than_the_ros_wheels_is_refused_before_the_venv_is_created(
    tmp_path, pinned, is_created
):
    venv = tmp_path / "venv"
    variables = [f"VENV={venv}", f"PYTHON={sys.executable}", f"PINNED={pinned}", "ROS_DISTRO="]
    result = subprocess.run(["make", f"{venv}/bin/pip", *variables], cwd=ROOT, capture_output=True)
    assert venv.exists() == (result.returncode == 0) == is_created
    assert (f"needs Python 3.12 to {pinned}".encode() in result.stdout) != is_created
