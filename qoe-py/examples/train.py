"""Trains a network on two spirals with PyTorch, from a shuffled loader."""

import argparse

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import qoe

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=1000)
parser.add_argument("--workers", type=int, default=0)


def spirals(count: int) -> TensorDataset:
    arms = torch.arange(count) % 2
    radii = torch.rand(count)
    angles = 9 * radii + torch.pi * arms + 0.2 * torch.randn(count)
    return TensorDataset(torch.stack([radii * angles.cos(), radii * angles.sin()], dim=1), arms)


def main() -> None:
    args = parser.parse_args()
    torch.manual_seed(1)
    loader = DataLoader(spirals(4096), batch_size=32, shuffle=True, num_workers=args.workers)
    with qoe.run() as rt:
        layers = [nn.Linear(2, 128), nn.ReLU(), nn.Dropout(0.1), nn.Linear(128, 128), nn.ReLU()]
        model = rt.keep("model", nn.Sequential(*layers, nn.Linear(128, 2)))
        optimiser = rt.keep("optimiser", torch.optim.Adam(model.parameters(), lr=0.01))
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, args.epochs)
        rt.keep("schedule", schedule)
        losses = rt.output("losses.csv")
        print("epoch,loss", file=losses)
        for epoch in rt.steps(args.epochs):
            total = 0.0
            for points, arms in rt.steps(loader):
                optimiser.zero_grad()
                loss = nn.functional.cross_entropy(model(points), arms)
                loss.backward()
                optimiser.step()
                total += loss.item()
            schedule.step()
            print(f"{epoch},{total / len(loader)}", file=losses)
        np.save("weights.npy", nn.utils.parameters_to_vector(model.parameters()).detach().numpy())


if __name__ == "__main__":
    main()
