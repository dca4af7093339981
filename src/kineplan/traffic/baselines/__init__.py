"""The methods that the paper compares, each a search for plans in the one queue simulator.

`coevolution`, `neural` and `rates` yield one simulated day an epoch. `comparison` runs them and `empty_road`
beside the city planner and judges all by the same rules. `environment`, the Gymnasium environment in which
`neural` learns, and `neural` itself need the extra "baselines".
"""
