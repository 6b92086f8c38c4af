"""Searches images by text, and ranks captions for an image, with the multimodal DSSM (Fang et al., 2015)."""

import io
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy.stats import rankdata
from sklearn.feature_extraction.text import TfidfVectorizer
from torch import Tensor, nn
from torch.nn.functional import normalize
from transformers import AutoModel, logging

from common import Array, Row, command_line, matching_loss, print_scores, read_split
from dssm_encoder.training import TextTower

COLUMNS = ["image", "label", "tags", "category"]
PIXELS = 160
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_SPREAD = np.array([0.229, 0.224, 0.225], np.float32)
EPOCHS = 15


def read_images(archive: Path, rows: Sequence[Row]) -> Tensor:
    """Returns [images, colours, height, width], scaled as a CNN from ImageNet expects."""
    try:
        with zipfile.ZipFile(archive) as files:
            images = [Image.open(io.BytesIO(files.read(row["image"]))) for row in rows]
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        sys.exit(f"Can't read the images in {archive}: {error}")
    pixels = np.array([image.convert("RGB").resize((PIXELS, PIXELS)) for image in images], np.float32) / 255
    return torch.from_numpy((pixels - IMAGENET_MEAN) / IMAGENET_SPREAD).permute(0, 3, 1, 2)


@torch.no_grad()
def cnn_features(name: str, images: Tensor) -> Tensor:
    logging.set_verbosity_error()  # It would report that the classifier's weights are not used.
    logging.disable_progress_bar()
    cnn = AutoModel.from_pretrained(name).eval()
    return torch.cat([cnn(batch).pooler_output.flatten(1) for batch in torch.split(images, 8)])


def recall_at_10(scores: Array) -> float:
    """How often a row's own column is among its ten best. Tied columns take their places by lot."""
    first = rankdata(-scores, "min", axis=1).diagonal()
    last = rankdata(-scores, "max", axis=1).diagonal()
    return float(np.mean(np.clip((11 - first) / (last - first + 1), 0, 1)))


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--cnn", default="microsoft/resnet-50", help="A name on the Hugging Face Hub, or a folder.")
    options = parser.parse_args()
    train = read_split(options.folder, "train", COLUMNS)
    scored = read_split(options.folder, options.split, COLUMNS)
    features = cnn_features(options.cnn, read_images(options.folder / "images.zip", train + scored))
    centred = normalize(features - features[: len(train)].mean(dim=0))
    of_train, of_scored = torch.split(centred, [len(train), len(scored)])

    # A label is asked for alone, but training also reads it with its tags and its category.
    labels = [row["label"] for row in train]
    descriptions = [" ".join([row["label"], row["tags"], row["category"]]) for row in train]
    queries = [row["label"] for row in scored]
    torch.manual_seed(0)
    text_tower = TextTower(descriptions, "cdssm")
    image_tower = nn.Sequential(nn.Dropout(0.3), nn.Linear(features.shape[1], text_tower.dimensions))

    def loss(batch: Array) -> Tensor:
        images = normalize(image_tower(of_train[batch]))
        of_labels = text_tower(labels[at] for at in batch)
        of_descriptions = text_tower(descriptions[at] for at in batch)
        return matching_loss(of_labels, images) + matching_loss(of_descriptions, images)

    text_tower.fit(loss, len(train), epochs=EPOCHS, beside=[image_tower])
    cosines = text_tower.encode(queries) @ normalize(image_tower.eval()(of_scored)).numpy(force=True).T

    nearest = (of_scored @ of_train.T).argmax(dim=1).tolist()
    trigrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3)).fit(descriptions)

    def by_nearest(texts: list[str]) -> Array:
        borrowed = trigrams.transform(texts[at] for at in nearest)
        return np.asarray((trigrams.transform(queries) @ borrowed.T).toarray())

    scores = {
        "the nearest training image's label": by_nearest(labels),
        "the same, with its tags and category": by_nearest(descriptions),
        "multimodal DSSM": cosines,
    }
    title = f"Recall@10 of a label's image, among {len(scored):,}"
    print_scores(title, {system: recall_at_10(of_pairs) for system, of_pairs in scores.items()})
    title = f"Recall@10 of an image's label, among {len(scored):,}"
    print_scores(title, {system: recall_at_10(of_pairs.T) for system, of_pairs in scores.items()})
    for at in np.random.default_rng(0).permutation(len(scored))[:4]:
        images = [f"{scored[best]['image']} ({queries[best]})" for best in np.argsort(-cosines[at])[:3]]
        captions = [queries[best] for best in np.argsort(-cosines[:, at])[:3]]
        print(f"{queries[at]}\n  finds: {', '.join(images)}\n  its image gets: {'; '.join(captions)}")


if __name__ == "__main__":
    main()
