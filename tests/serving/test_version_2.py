"""Files of version 2, as release 0.2.0 wrote them, decide as they did then."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from pymoo_offpolicy import load_policy

pytestmark = pytest.mark.filterwarnings("ignore:.* rows have an unseen")
FOLDER = Path(__file__).parent / "fixtures" / "version-2"
EXPECTED = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))
MODULE_INPUTS = {"module": 12, "recoded-module": 15}
PARTS_OF_VERSION_2 = 25


def loaded(name, path):
    own = torch.nn.Linear(MODULE_INPUTS[name], 3) if name in MODULE_INPUTS else None
    return load_policy(path, policy=own)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_file_decides_as_it_did_and_again_after_it_is_saved_anew(name, tmp_path):
    rows = pd.read_csv(FOLDER / "rows.csv", dtype={"town": str})
    rows = rows[["age", "mens"]].fillna(40).to_numpy(float) if name == "array" else rows
    original = loaded(name, FOLDER / f"{name}.npz")
    original.save(tmp_path / "policy.npz")
    for policy in original, loaded(name, tmp_path / "policy.npz"):
        found = policy.predict_proba(rows)
        np.testing.assert_allclose(found, EXPECTED[name]["probabilities"], atol=1e-9)
        assert policy.id == EXPECTED[name]["id"]


def test_the_files_hold_every_part_of_that_version():
    headers = "".join(str(np.load(path)["header"]) for path in FOLDER.glob("*.npz"))
    assert len(set(re.findall(r'"part": "([\w-]+)"', headers))) == PARTS_OF_VERSION_2
