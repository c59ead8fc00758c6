"""Reach nodes through Slurm, as an ordinary user and with no ssh.

    jobs.py         the user's own job, or one that salloc gets for the nodes that are free
    step.py         one srun, which starts task.py on each node of a job and lasts as long as the fleet
    switchboard.py  takes each task's connection, and carries the calls

One long step, because Slurm kills what a step leaves behind, and a validation's agent must live between calls.
The calls do not go through srun's standard input, which gives every node every other node's bytes and stops for all
when one node stops reading. Each task connects back to the controller instead, as Slurm does for srun's output.
"""
