"""Random generators for probes and patches."""

import numpy as np
import torch


def seeded(*keys: int) -> torch.Generator:
    """A generator that depends on all of ``keys`` and on nothing else.

    The keys are hashed. Someone who simulates noise after ``torch.manual_seed(0)`` would otherwise
    get that very noise as the probe of seed 0, and SURE needs the two to be independent.
    """
    entropy = [int(key) % 2**64 for key in keys]
    return torch.Generator().manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))
