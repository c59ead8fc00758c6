"""The process that answers one wrapped program's trapped system calls, with that program's own rights."""
