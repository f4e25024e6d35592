"""PyTorch's own files. `torch.save` of PyTorch 2.16 wrote those in data/torch, in both of its formats."""

import os
import pickle
import shutil
import zipfile

import jax
import numpy as np
import pytest

from tests.conftest import DATA
from vst_jax import UserError
from vst_jax.backbones import hub, pretrained, torch_files, weights
from vst_jax.config.model_names import portable_name

FORMATS = pytest.mark.parametrize("name", ["zip.bin", "old.bin"])


@FORMATS
def test_views_types_and_tied_tensors_are_read(name):
    grid = np.arange(12).reshape(3, 4)
    expected = dict.fromkeys(("grid", "tied", "half", "brain"), grid)
    expected |= {"turned": grid.T, "corner": grid[1:, 2:], "count": np.array(7), "learned": 2 * grid}
    tensors = torch_files.read(DATA / "torch" / name)
    assert {key: value.astype(int).tolist() for key, value in tensors.items()} == {
        key: value.tolist() for key, value in expected.items()
    }
    assert [tensors[key].dtype.name for key in ("half", "brain", "count")] == ["float16", "bfloat16", "int64"]


@FORMATS
def test_a_file_that_is_cut_anywhere_is_refused(name, tmp_path):
    whole = (DATA / "torch" / name).read_bytes()
    for end in range(0, len(whole) - 1, 37):
        (tmp_path / name).write_bytes(whole[:end])
        with pytest.raises(UserError, match="not a whole PyTorch file"):
            torch_files.read(tmp_path / name)


def test_code_that_a_file_names_is_not_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "old.bin").write_bytes(pickle.dumps(MakesAFolder()))
    with zipfile.ZipFile(tmp_path / "zip.bin", "w") as archive:
        archive.writestr("a/data.pkl", pickle.dumps(MakesAFolder()))
    for name in ("old.bin", "zip.bin"):
        with pytest.raises(UserError, match="mkdir, which is not run"):
            torch_files.read(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_a_base_model_saved_by_pytorch_is_the_same_as_its_safetensors(tmp_path):
    original = str(DATA / "resnet_basic")
    shutil.copy(DATA / "resnet_basic/config.json", tmp_path)
    no_weights = portable_name(str(tmp_path))
    shutil.copy(DATA / "torch/resnet_basic.bin", tmp_path / "pytorch_model.bin")
    np.testing.assert_equal(*(jax.device_get(pretrained.backbone(name).params()) for name in (str(tmp_path), original)))
    assert weights.fingerprint(str(tmp_path)) == weights.fingerprint(original)
    assert portable_name(str(tmp_path)) != no_weights
    (hub.locate(str(tmp_path)) / "model.safetensors").write_bytes(b"damaged")
    assert weights.fingerprint(str(tmp_path)) == weights.fingerprint(original)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["config.json", "pytorch_model.bin"]
