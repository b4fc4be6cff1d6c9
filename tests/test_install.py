"""The light install that the manual gives for serving, in an otherwise empty environment."""

import re
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest

from pymoo_offpolicy import Logs, SimulatedCampaign, learn

ROOT = Path(__file__).parents[1]
REQUEST = {"recency": 3, "history": 120.0, "channel": "web"}


@pytest.fixture
def site(tmp_path):
    """A folder with our wheel's files, and with links to the packages that the manual names."""
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "pymoo_offpolicy", source / "pymoo_offpolicy")
    for name in "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, source)
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"
    pip = sys.executable, "-m", "pip", "install", "--quiet", "--no-cache-dir", "--no-compile"
    subprocess.run([*pip, *offline, "--target", site, source], check=True)
    named = re.search(r"--no-deps \. (.+?)`", (ROOT / "docs/index.md").read_text())[1].split()
    for package in map(distribution, named):
        for folder in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            (site / folder).symlink_to(package.locate_file(folder))
    return site


def test_policies_are_served_without_torch_or_pandas(site, tmp_path):
    logs = Logs.from_frame(
        SimulatedCampaign(seed=1).trial(3000),
        context=list(REQUEST),
        action="offer",
        propensity=1 / 3,
        maximize="visit",
    )
    policy = learn(logs, K=1, seed=1).policies["policy-1"]
    policy.save(tmp_path / "policy.npz")
    script = f"""
import sys
sys.path.insert(0, {str(site)!r})
from pymoo_offpolicy import load_policy
policy = load_policy("policy.npz")
print(policy.id, *policy.sample({REQUEST}, explore=0.1, keys="customer-1"))
"""
    # These options hide the working folder, PYTHONPATH and every installed package.
    command = sys.executable, "-I", "-S", "-c", script
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    actions, propensities = policy.sample(REQUEST, explore=0.1, keys="customer-1")
    assert printed == f"{policy.id} {actions} {propensities}\n"
