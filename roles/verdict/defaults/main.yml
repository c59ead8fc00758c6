---
rdmacheck_verdict_of: {}
