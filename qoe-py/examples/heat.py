"""Heat spreads over a plate with one hot edge, by Jacobi's method."""

import argparse

import numpy as np

import qoe

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--size", type=int, default=1000)
parser.add_argument("--steps", type=int, default=100_000)
args = parser.parse_args()


def cold_plate() -> np.ndarray:
    plate = np.zeros((args.size, args.size))
    plate[0] = 100
    return plate


with qoe.run() as rt:
    plate = rt.resume("plate", cold_plate)
    for _ in rt.steps(args.steps):
        mean = (plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]) / 4
        change = np.abs(mean - plate[1:-1, 1:-1]).max()
        plate[1:-1, 1:-1] = mean
        if change < 1e-6:
            break
    np.save("plate.npy", plate)
    print(f"mean {plate.mean():.12f}, last change {change:.3e}")
