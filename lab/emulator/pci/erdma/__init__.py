"""What Linux's erdma driver expects of its card in RoCEv2 mode, as a front end to the protocol core.

`adapter` has the registers and doorbells, and `firmware` carries out the commands that make and destroy things.
The layouts are those of the driver's `erdma_hw.h`. They are little-endian, but for completions.
"""
