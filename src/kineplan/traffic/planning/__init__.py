"""The city planner: the paper's EM loop, with credit given to each traveller.

E-step (`rounds`, `draws`, `departures`): a traveller hands back her tokens and draws a new day, weighted by
exp((score - token cost) / λ). M-step (`bookkeeping`): simulate the day and refit the ledger of tokens to it.
`epochs` alternates the two.
"""
