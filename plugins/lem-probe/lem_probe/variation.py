"""Mutation and crossover."""

from typing import ClassVar

import attrs
import numpy as np

import lem_framework as lem


@attrs.frozen(eq=False)
class GeneticVariation:
    name: ClassVar[str] = "probe"
    capabilities: ClassVar = lem.Capabilities(multiple_objectives=True, fixed_variables=True)

    mutation_size: float
    crossover: bool

    def propose(self, search: lem.Search, count: int) -> lem.Points:
        population, rng = search.population, search.rng
        # The population is sorted, so the lower of two indices wins a tournament.
        winners = population[rng.integers(len(population), size=(2, 2, count)).min(axis=0)]
        offspring, mates = search.history.points[winners]
        if self.crossover:
            offspring = np.where(rng.random(offspring.shape) < 0.5, mates, offspring)
        return self._mutate_points(search, offspring) if self.mutation_size else offspring

    def _mutate_points(self, search: lem.Search, points: lem.Points) -> lem.Points:
        """Mutate one free variable of each point, and each other one with probability 1 / `len(space)`."""
        space, rng = search.space, search.rng
        draws = np.where(space.free, rng.random(points.shape), 1.0)
        is_mutated = (draws == draws.min(axis=1, keepdims=True)) | (draws < 1 / len(space))
        shifts = self.mutation_size * 10 ** rng.uniform(-2, 0, points.shape) * rng.standard_normal(points.shape)
        mutated = space.from_unit(np.where(space.nominal, rng.random(points.shape), space.to_unit(points) + shifts))
        mutated += (mutated == points) * np.sign(shifts) * space.step  # A small shift would round back to its level.
        return np.where(is_mutated, mutated, points)
