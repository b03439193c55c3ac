"""The README's and the tutorial's way in from PyTorch, as it is printed there."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tilewright

torch = pytest.importorskip("torch")
ROOT = Path(__file__).parents[2]


def block(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)[0]


def run_python_of(page):
    names = {}
    exec(block(page, "python"), names)
    return names


def test_the_readme_compiles_a_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_python_of("README.md")
    torch.testing.assert_close(names["y"], names["model"](names["x"]), atol=1e-4, rtol=1e-4)


def test_the_tutorial_runs_a_model_without_pytorch(tmp_path, monkeypatch):
    pytest.importorskip("safetensors")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(tilewright.__file__).parent / "bin"), prepend=os.pathsep)
    names = run_python_of("docs/tutorial.md")
    subprocess.run(["sh", "-ec", block("docs/tutorial.md", "console")], check=True)
    np.testing.assert_allclose(np.load("y.npy"), names["model"](names["src"]).detach().numpy(), atol=1e-4)
