"""Account for a user's own job, from a reading of the hosts' counters before it and one after."""
