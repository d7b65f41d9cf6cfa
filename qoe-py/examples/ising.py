"""The Ising model by the Metropolis method: a sweep over temperatures that writes a CSV."""

import argparse
import csv
from dataclasses import dataclass

import numpy as np

import qoe

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--size", type=int, default=128, help="an even number")
parser.add_argument("--sweeps", type=int, default=100_000)
args = parser.parse_args()

IS_BLACK = np.indices((args.size, args.size)).sum(axis=0) % 2 == 0


@dataclass
class Lattice:
    spins: np.ndarray
    rng: np.random.Generator

    @classmethod
    def aligned(cls) -> "Lattice":
        return cls(np.ones((args.size, args.size), dtype=np.int8), np.random.default_rng(1))

    def sweep(self, temperature: float) -> None:
        for is_in_turn in (IS_BLACK, ~IS_BLACK):
            around = sum(np.roll(self.spins, shift, axis) for shift in (1, -1) for axis in (0, 1))
            chance = np.exp(-2 * self.spins * around / temperature)
            self.spins[is_in_turn & (self.rng.random(chance.shape) < chance)] *= -1


with qoe.run() as rt:
    table = csv.writer(rt.output("ising.csv"))
    table.writerow(["temperature", "sweep", "magnetisation"])
    for temperature in rt.steps([2.0, 2.27, 2.5]):
        lattice = rt.resume("lattice", Lattice.aligned)
        total = 0.0
        for sweep in rt.steps(args.sweeps):
            lattice.sweep(temperature)
            total += abs(lattice.spins.mean())
            table.writerow([temperature, sweep, lattice.spins.mean()])
        print(f"T = {temperature}: |m| = {total / args.sweeps:.6f}")
