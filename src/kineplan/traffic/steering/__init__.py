"""Steering a day through incidents that nobody announced.

`controller` turns probe counts into new plans, by the planner's E-step from now on (`replanning`). `world` is
the true day, which shows it nothing else and whose drivers take what advice they still can. `loop` runs the
two together, beside the same day with no advice and with a controller that knows the present.
"""
