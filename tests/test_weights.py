import shutil

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests import reference
from tests.conftest import DATA
from vst_jax import UserError
from vst_jax.backbones import hub, pretrained, weights
from vst_jax.nn import layers, lora

KERNEL = "model.decoder.layers.1.self_attn.k_proj.weight"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda tensors: tensors.pop(KERNEL), "k_proj.weight is missing"),
        (lambda tensors: tensors.update(stray=np.zeros(3, np.float32)), "stray is not used"),
        (lambda tensors: tensors.update({KERNEL: tensors[KERNEL].reshape(8, 32)}), r"has shape \(8, 32\)"),
        (lambda tensors: tensors.update({"lm_head.weight": np.zeros((24, 16), np.float32)}), "should equal"),
    ],
)
def test_the_loader_is_strict(tmp_path, damage, message):
    shutil.copy(DATA / "bart/config.json", tmp_path)
    tensors = load_file(DATA / "bart/model.safetensors")
    damage(tensors)
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match=message):
        pretrained.bart(str(tmp_path)).params()


def test_export_gives_back_the_checkpoint():
    towers = [opener(str(DATA / "siglip")) for opener in (pretrained.backbone, pretrained.text_tower)]
    exported = {k: v for tower in towers for k, v in weights.export(tower.params(), tower.layout).items()}
    stored = {k: v for k, v in load_file(DATA / "siglip/model.safetensors").items() if not k.startswith("logit_")}
    np.testing.assert_equal(exported, stored)


def test_a_wrong_or_absent_base_model_is_named():
    with pytest.raises(UserError, match="is a siglip, not a bart"):
        pretrained.bart(str(DATA / "siglip"))
    with pytest.raises(UserError, match="base model no/such-model: not a folder, not whole in the cache"):
        pretrained.bart("no/such-model")


def test_a_hub_name_can_be_served_from_a_folder_of_models(monkeypatch):
    monkeypatch.setenv("VST_JAX_MODELS", str(DATA))
    assert hub.locate("someone/bart") == DATA / "bart"


@pytest.mark.slow
def test_lora_starts_as_no_change_and_merges_exactly():
    bart = pretrained.bart(str(DATA / "bart"))
    params, inputs, apply = bart.params(), reference.bart_inputs(24), jax.jit(bart.module.apply)
    updates = lora.init(params, 2, jax.random.key(0))
    plain = apply({"params": params}, *inputs)
    np.testing.assert_allclose(apply({"params": params, "lora": updates}, *inputs), plain, atol=1e-5)

    random = np.random.default_rng(0)
    updates = jax.tree.map(lambda x: np.float32(random.normal(0, 0.2, x.shape)), updates)
    adapted = apply({"params": params, "lora": updates}, *inputs)
    assert np.abs(adapted - plain).max() > 0.1
    np.testing.assert_allclose(apply({"params": lora.merge(params, updates)}, *inputs), adapted, atol=1e-4)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.1)])
def test_the_products_gradient_is_autodiffs(dtype, tolerance):
    a, b = np.random.default_rng(0).normal(size=(2, 3, 4, 5)).astype(np.float32)
    ours = jax.grad(lambda *x: jax.numpy.sin(layers.product("biw,bjw->bij", *x, dtype)).sum(), (0, 1))(a, b)
    theirs = jax.grad(lambda *x: jax.numpy.sin(jax.numpy.einsum("biw,bjw->bij", *x)).sum(), (0, 1))(a, b)
    np.testing.assert_allclose(ours, theirs, atol=tolerance)
