"""Steering a day through incidents that nobody announced.

This is model-predictive control. Probe counts reveal an incident, the rest of the day is simulated with it,
and the persons whom it affects get new routes and departure times, called advice.

    controller  turns probe counts into advice
    replanning  finds the advice, by the planner's E-step from now on
    true_day    the day that is steered: it gives the counts, and its drivers take what advice they still can
    steer_day   `steer`, which runs the controller on that day and gives a `steer_result`
"""
