"""Random numbers that depend on their arguments alone, and so on no order of work."""

from kineplan.compiled import inline, int64, uint64


@inline
def uniform(seed: int, first: int, second: int) -> float:
    """A number in (0, 1), by SplitMix64's mixer."""
    bits = uint64(seed)
    for word in (uint64(first), uint64(second)):
        bits += (word + uint64(1)) * uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ bits >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ bits >> uint64(27)) * uint64(0x94D049BB133111EB)
        bits ^= bits >> uint64(31)
    return (int64(bits >> uint64(12)) + 0.5) / 2.0**52
