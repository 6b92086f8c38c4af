import pytest
import torch

from dssm_encoder import InvalidInput
from dssm_encoder.training import TextTower

TEXTS = ["blue tin mug", "oak dining table", "wool scarf"]


@pytest.mark.parametrize("architecture", ["bag", "dssm", "cdssm", "lstm"])
def test_a_tower_and_a_module_beside_it_both_learn_from_the_loss(architecture):
    torch.manual_seed(0)
    prices = torch.tensor([0.1, 0.9, 0.3])
    tower = TextTower(TEXTS, architecture)
    price_of = torch.nn.Linear(tower.dimensions, 1)
    first_vectors, first_bias = tower.encode(TEXTS), price_of.bias.item()

    def loss(batch):
        return (price_of(tower(TEXTS[at] for at in batch))[:, 0] - prices[batch]).square().sum()

    tower.fit(loss, len(TEXTS), epochs=200, beside=[price_of])
    vectors = tower.encode(TEXTS)
    assert price_of(torch.from_numpy(vectors))[:, 0].tolist() == pytest.approx(prices.tolist(), abs=0.15)
    assert vectors != pytest.approx(first_vectors, abs=0.01)
    assert price_of.bias.item() != first_bias


def test_what_a_tower_cannot_start_from_is_named():
    with pytest.raises(InvalidInput, match="at least one text"):
        TextTower([])
    with pytest.raises(InvalidInput, match="Give one of: bag"):
        TextTower(TEXTS, "transformer")


@pytest.mark.parametrize(("examples", "epochs"), [(0, 1), (3, 0)])
def test_training_with_no_examples_or_no_epochs_is_refused(examples, epochs):
    tower = TextTower(TEXTS)
    with pytest.raises(InvalidInput, match="at least 1"):
        tower.fit(lambda batch: tower(TEXTS[at] for at in batch).sum(), examples, epochs=epochs)
