"""Four other DeepFMs, each built, trained and scored through its own loader and loop, on encoded rows."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import DataLoader, TensorDataset

from deepfm_core import Settings

Columns = dict[str, NDArray[Any]]


class Peer(NamedTuple):
    """Each takes encoded columns and sets up what is not timed; calling the result is the work."""

    epoch: Callable[[Columns, NDArray[Any]], Callable[[], object]]
    predict: Callable[[Columns], Callable[[], object]]


def deepctr(sizes: dict[str, int], settings: Settings) -> Peer:
    with patch("threading.Thread.start"):  # Importing it would otherwise ask the network for updates.
        from deepctr_torch.inputs import SparseFeat
        from deepctr_torch.models import DeepFM
    features = [SparseFeat(name, size, settings.embedding_size) for name, size in sizes.items()]
    model = DeepFM(
        features, features, dnn_hidden_units=settings.hidden, dnn_dropout=settings.dropout,
        l2_reg_linear=0, l2_reg_embedding=0,
    )  # fmt: skip
    model.compile("adam", "binary_crossentropy")
    return Peer(
        lambda x, y: lambda: model.fit(dict(x), y, batch_size=settings.batch_size, verbose=0),
        lambda x: lambda: model.predict(dict(x), settings.batch_size),
    )


def fuxictr(sizes: dict[str, int], settings: Settings) -> Peer:
    from fuxictr.features import FeatureMap
    from fuxictr.pytorch import layers
    from fuxictr.pytorch.dataloaders.npz_dataloader import NpzDataLoader
    from fuxictr.pytorch.models import BaseModel

    folder = tempfile.TemporaryDirectory()
    features = FeatureMap("benchmark", folder.name)
    features.features = {name: {"type": "categorical", "vocab_size": size} for name, size in sizes.items()}
    features.labels = ["y"]
    features.set_column_index()

    class DeepFM(BaseModel):  # The package holds the layers and the loop, but not the models.
        def __init__(self) -> None:
            super().__init__(features, verbose=0, model_root=folder.name, metrics=[], eval_steps=10**9)
            self.vectors = layers.FeatureEmbedding(features, settings.embedding_size)
            self.fm = layers.FactorizationMachine(features)
            width = len(sizes) * settings.embedding_size
            self.dnn = layers.MLP_Block(width, list(settings.hidden), output_dim=1, dropout_rates=settings.dropout)
            self.compile("adam", "binary_crossentropy", 1e-3)
            self._max_gradient_norm, self._total_steps, self._stop_training = 10.0, 0, False  # As its `fit` sets them.

        def forward(self, batch: Any) -> dict[str, torch.Tensor]:
            x = self.get_inputs(batch)
            vectors = self.vectors(x)
            return {"y_pred": self.output_activation(self.fm(x, vectors) + self.dnn(vectors.flatten(1)))}

    def through(work: Callable[[Any], object], x: Columns, y: NDArray[Any] | None = None) -> Callable[[], object]:
        path = Path(folder.name, "rows.npz")
        np.savez(path, **x, y=np.zeros(len(next(iter(x.values())))) if y is None else y)
        loader = NpzDataLoader(features, str(path), settings.batch_size, shuffle=y is not None, num_workers=0)
        return lambda: work(loader)

    model = DeepFM()
    return Peer(lambda x, y: through(model.train_epoch, x, y), lambda x: through(model.predict, x))


def rechub(sizes: dict[str, int], settings: Settings) -> Peer:
    from torch_rechub.basic.features import SparseFeature
    from torch_rechub.models.ranking import DeepFM
    from torch_rechub.trainers import CTRTrainer
    from torch_rechub.utils.data import TorchDataset

    features = [SparseFeature(name, size, settings.embedding_size) for name, size in sizes.items()]
    model = DeepFM(features, features, {"dims": list(settings.hidden), "dropout": settings.dropout})
    trainer = CTRTrainer(model, optimizer_params={"lr": 1e-3})

    def loader(x: Columns, y: NDArray[Any] | None = None) -> Any:
        labels = np.zeros(len(next(iter(x.values())))) if y is None else y
        return DataLoader(TorchDataset(x, labels), settings.batch_size, shuffle=y is not None)

    return Peer(
        lambda x, y: lambda: trainer.train_one_epoch(loader(x, y)), lambda x: lambda: trainer.predict(model, loader(x))
    )


def torchfm(sizes: dict[str, int], settings: Settings) -> Peer:
    from torchfm.model.dfm import DeepFactorizationMachineModel

    model = DeepFactorizationMachineModel(
        list(sizes.values()), settings.embedding_size, settings.hidden, settings.dropout
    )
    optimiser = torch.optim.Adam(model.parameters())

    def loader(x: Columns, *y: torch.Tensor) -> Any:
        rows = torch.as_tensor(np.column_stack(list(x.values())))
        return DataLoader(TensorDataset(rows, *y), settings.batch_size, shuffle=bool(y))

    def epoch(batches: Any) -> None:
        model.train()
        for rows, y in batches:
            optimiser.zero_grad()
            torch.nn.functional.binary_cross_entropy(model(rows), y).backward()
            optimiser.step()

    @torch.no_grad()
    def predict(batches: Any) -> torch.Tensor:
        model.eval()
        return torch.cat([model(rows) for (rows,) in batches])

    return Peer(lambda x, y: lambda: epoch(loader(x, torch.as_tensor(y))), lambda x: lambda: predict(loader(x)))


PEERS = {"DeepCTR-Torch": deepctr, "FuxiCTR": fuxictr, "torch-rechub": rechub, "torchfm": torchfm}
