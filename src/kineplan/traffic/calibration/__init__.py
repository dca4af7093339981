"""Fitting a scenario to mode shares and to traffic counts, by MATSim's search.

constants           moves the modes' constants while a search runs
corrections         makes plans more or less likely, by the counts that they pass
demand              weighs persons by where and when they set out, and copies or drops them
capacity            tries other capacity factors
searches            runs a search with the first two
calibrate           `calibrate`, which takes these in turn and gives a `calibration_result`
"""
