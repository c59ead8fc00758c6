"""The front end for stock programs: it plays the kernel to unmodified libibverbs, librdmacm and `rdma`.

    program ──(trapped system calls)──> broker ──(a line for each open file)──> each device's daemon ──> core

`wrapper` puts a program under a seccomp filter and leaves a `broker` beside it, which lives as long as the program
and its children do. The broker knows processes: their memory, descriptors and signals. It hands the rest to the
`service` in a daemon, whose `uverbs` knows the commands and the rings that rdma-core's rxe provider expects.
rdma_cm is in `cm`. A daemon imports none of this until the first program comes.
"""
