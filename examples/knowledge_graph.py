"""Completes a knowledge graph with DistMult, and mines two-step rules from its relations (Yang et al., 2015)."""

import itertools
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from sklearn.preprocessing import normalize
from torch import Tensor, nn

from common import Array, command_line, print_scores, read_split

COLUMNS = ["head", "relation", "tail"]
DIMENSIONS = 256
BATCH = 1000
EPOCHS = 25
PENALTY = 0.02
RULES = 20
NEAREST = 3
LEAST_SUPPORT = 5


class Rule(NamedTuple):
    """If `first` leads from a to b, and `second` from b to c, then `implied` leads from a to c."""

    first: int
    second: int
    implied: int


def both_ways(triples: Array) -> Array:
    """Ask for each triple's tail, and then for its head. A row is the given entity, the relation and the answer."""
    return np.vstack([triples, triples[:, ::-1]])


def train_distmult(triples: Array, entity_count: int, relation_count: int) -> tuple[Array, Array]:
    """Learn a vector for each entity, and a diagonal for each relation. A triple scores the sum of their product."""
    torch.manual_seed(0)
    entities = nn.Parameter(torch.randn(entity_count, DIMENSIONS) / 1000)
    relations = nn.Parameter(torch.randn(relation_count, DIMENSIONS) / 1000)
    optimiser = torch.optim.Adagrad([entities, relations], lr=0.1)
    questions = torch.from_numpy(both_ways(triples))
    for _ in range(EPOCHS):
        for batch in torch.split(questions[torch.randperm(len(questions))], BATCH):
            given, relation, answer = batch.T
            factors = [entities.index_select(0, given), relations.index_select(0, relation)]
            loss: Tensor = nn.functional.cross_entropy((factors[0] * factors[1]) @ entities.T, answer)
            cubes = torch.cat([*factors, entities.index_select(0, answer)]).abs().pow(3).sum()
            optimiser.zero_grad()
            torch.autograd.backward(loss + PENALTY * cubes / len(batch))
            optimiser.step()
    return entities.numpy(force=True), relations.numpy(force=True)


def filtered_mrr(scores: Array, scored: Array, known: Array) -> float:
    """Rank each answer among the entities that are no other right answer. Tied entities share their mean rank."""
    answers = defaultdict(list)
    for head, relation, tail in known:
        answers["tail", head, relation].append(tail)
        answers["head", tail, relation].append(head)
    sides = np.repeat(["tail", "head"], len(scored))
    ranks = []
    for side, (given, relation, answer), row in zip(sides, both_ways(scored), scores, strict=True):
        wrong = np.delete(row, answers[side, given, relation])
        ranks.append(1 + (wrong > row[answer]).sum() + (wrong == row[answer]).sum() / 2)
    return float(np.mean(1 / np.array(ranks)))


def matrices(triples: Array, entity_count: int, relation_count: int) -> list[Any]:
    """For each relation, which heads it joins with which tails."""
    groups = [triples[triples[:, 1] == relation] for relation in range(relation_count)]
    shape = (entity_count, entity_count)
    return [sparse.csr_array((np.ones(len(group), bool), (group[:, 0], group[:, 2])), shape) for group in groups]


def mine_rules(graph: list[Any], relations: Array) -> dict[str, list[Rule]]:
    """Find the rules that hold most often: among all, and among the few that DistMult puts nearest to each relation."""
    confidence = {}
    directions = normalize(relations)
    nearness = {}
    for first, second in itertools.product(range(len(graph)), repeat=2):
        paths = graph[first] @ graph[second]
        [product] = normalize([relations[first] * relations[second]])
        for implied in range(len(graph) if paths.nnz else 0):
            support = paths.multiply(graph[implied]).nnz
            if LEAST_SUPPORT <= support < paths.nnz:
                rule = Rule(first, second, implied)
                confidence[rule] = support / paths.nnz
                nearness[rule] = product @ directions[implied]
    by_nearness = sorted(nearness, key=nearness.__getitem__, reverse=True)
    near = []
    for implied in range(len(graph)):
        near += [rule for rule in by_nearness if rule.implied == implied][:NEAREST]
    proposed = {"counting alone": list(confidence), "DistMult": near}
    return {name: sorted(rules, key=confidence.__getitem__, reverse=True)[:RULES] for name, rules in proposed.items()}


def main() -> None:
    options = command_line(__doc__).parse_args()
    rows = {split: read_split(options.folder, split, COLUMNS) for split in ("train", "dev", "test")}
    names = np.array([[row[column] for column in COLUMNS] for split in rows.values() for row in split])
    entity_names, ends = np.unique(names[:, [0, 2]], return_inverse=True)
    relation_names, middles = np.unique(names[:, 1], return_inverse=True)
    known = np.column_stack([ends[:, 0], middles, ends[:, 1]])
    train, dev, test = np.split(known, np.cumsum([len(rows["train"]), len(rows["dev"])]))
    scored = dev if options.split == "dev" else test
    sizes = (len(entity_names), len(relation_names))

    entities, relations = train_distmult(train, *sizes)
    graph = matrices(train, *sizes)
    given, asked, _ = both_ways(scored).T
    as_tail = np.array([matrix.sum(axis=0) for matrix in graph])
    as_head = np.array([matrix.sum(axis=1) for matrix in graph])
    scores = {
        "frequency": np.vstack([as_tail[scored[:, 1]], as_head[scored[:, 1]]]),
        "DistMult": (entities[given] * relations[asked]) @ entities.T,
    }
    title = f"Filtered MRR on {len(scored):,} triples, asked both ways"
    print_scores(title, {system: filtered_mrr(of_entities, scored, known) for system, of_entities in scores.items()})

    held_out = matrices(scored, *sizes)

    def precision(best: list[Rule]) -> float:
        """The share of the rules' new facts that were held out."""
        right = total = 0
        for rule in best:
            new_facts = (graph[rule.first] @ graph[rule.second]) > graph[rule.implied]
            right += new_facts.multiply(held_out[rule.implied]).nnz
            total += new_facts.nnz
        return right / max(total, 1)

    rules = mine_rules(graph, relations)
    title = f"The share of new facts that were held out, from the best {len(rules['DistMult'])} rules"
    print_scores(title, {f"rules by {name}": precision(best) for name, best in rules.items()})
    for rule in rules["DistMult"][:5]:
        print("{}, then {}, implies {}".format(*relation_names[list(rule)]), f"({precision([rule]):.3f})")


if __name__ == "__main__":
    main()
