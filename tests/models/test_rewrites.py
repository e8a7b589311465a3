import pytest
import timm
import torch
from timm.layers import SwiGLUPacked
from torch import nn

from cpath_race.models.catalog import Spec
from cpath_race.models.encoder import Encoder
from cpath_race.models.rewrites import ClassTokenBlock, for_inference

GATED = {
    "mlp_layer": SwiGLUPacked,
    "act_layer": nn.SiLU,
    "mlp_ratio": 4.5,
    "init_values": 0.5,
    "reg_tokens": 2,
}


def rewritten(network, output="pooled"):
    """The rewritten layers, after checking that the features and the original are unchanged."""
    torch.manual_seed(0)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for values in (layer.running_var, layer.running_mean, layer.weight, layer.bias):
                nn.init.uniform_(values, 0.3, 1.0)
    encoder = Encoder("test", network, Spec("timm", tile_size=32, input_size=32, output=output))
    pixels, before = torch.rand(3, 3, 32, 32), encoder.weights_hash()
    fast = for_inference(encoder)
    torch.testing.assert_close(fast(pixels), encoder(pixels), rtol=1e-3, atol=1e-4)
    assert encoder.weights_hash() == before
    return list(fast.modules())


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet"])
def test_batch_norms_are_folded(name):
    network = timm.create_model(name, num_classes=0)
    norms = [
        sum(isinstance(m, nn.BatchNorm2d) for m in layers)
        for layers in (rewritten(network), network.modules())
    ]
    assert norms[0] <= 1 < norms[1]


def test_a_norm_that_only_seems_to_follow_a_convolution_stays():
    class Reversed(nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution, self.norm = nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)

        def forward(self, pixels):
            return self.convolution(self.norm(pixels)).mean((2, 3))

    assert any(isinstance(layer, nn.BatchNorm2d) for layer in rewritten(Reversed()))


@pytest.mark.parametrize(("output", "shortened"), [("pooled", True), ("class+mean", False)])
def test_the_last_block_is_shortened_only_where_patches_are_not_read(output, shortened):
    layers = rewritten(timm.create_model("test_vit", num_classes=0, img_size=32, **GATED), output)
    assert any(isinstance(layer, ClassTokenBlock) for layer in layers) == shortened
    assert all(
        side % 64 == 0 for layer in layers if isinstance(layer, nn.Linear) for side in layer.weight.shape
    )
