---
_rdmacheck_rxe_packages:
  Debian: [ibverbs-providers, iproute2, kmod, libibverbs1]
  RedHat: [iproute, kmod, libibverbs]
