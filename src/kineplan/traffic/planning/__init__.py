"""The city planner: the EM loop of Yang et al., with credit given to each traveller.

An *epoch* has two steps. In the E-step (`choice`), travellers give back their tokens one after another and
*draw* a new day, weighted by exp((score - token cost) / λ). In the M-step (`ledger`), the queue model runs
the day, and the ledger of tokens is refitted to it.

`plan` runs a list of `phases`, each some epochs long. `options` has their constants.
"""
