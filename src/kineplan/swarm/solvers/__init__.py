"""One agent and one target at a time: the partition function Z and the control u = ν∇log Z."""
