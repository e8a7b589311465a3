import pytest
import torch

from cpath_race.models.abmil import ABMIL, Dropout
from cpath_race.models.ragged import bag_softmax, bag_sums


@pytest.mark.parametrize(("width", "parameters"), [(384, 858_250), (1024, 1_185_930)])
def test_the_size_is_the_published_one(width, parameters):
    assert sum(parameter.numel() for parameter in ABMIL(width, 5).parameters()) == parameters


@pytest.mark.parametrize("lengths", [[1, 1, 1], [5, 1, 9], [700, 2, 300]])
def test_bags_end_to_end_equal_the_textbook_model_on_each(lengths):
    torch.manual_seed(0)
    model, features = ABMIL(8, 3).eval(), torch.randn(sum(lengths), 8)
    torch.nn.init.normal_(model.head.bias)
    output = model(features, torch.tensor(lengths))
    for number, bag in enumerate(features.split(lengths)):
        hidden = model.embed(bag)
        pooled = model.score(hidden)[0].softmax(0).T @ hidden
        torch.testing.assert_close(output.logits[number], model.head(pooled).diagonal(), atol=1e-5, rtol=1e-4)
        torch.testing.assert_close(output.pooled[number], pooled.mean(0), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("lengths", [[3, 1, 4], [600, 30]])
def test_pooling_has_the_gradient_of_a_softmax_and_survives_large_scores(lengths):
    torch.manual_seed(0)
    raw = torch.randn(sum(lengths), 2, dtype=torch.double)
    raw[: lengths[0]] += 5000
    raw, values = raw.requires_grad_(), torch.randn_like(raw)
    ours = bag_sums(bag_softmax(raw, torch.tensor(lengths)) * values, torch.tensor(lengths))
    plain = torch.stack(
        [(r.softmax(0) * v).sum(0) for r, v in zip(raw.split(lengths), values.split(lengths), strict=True)]
    )
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(pooled.square().sum(), raw)[0] for pooled in (ours, plain))
    )


def test_dropout_drops_its_share_of_every_column_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.25)(torch.ones(20_000, 8))
    torch.testing.assert_close((dropped == 0).float().mean(0), torch.full((8,), 0.25), atol=0.01, rtol=0)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
    assert Dropout(0.25).eval()(torch.ones(9)).all()
