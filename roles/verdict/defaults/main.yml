---
rdmacheck_verdict_in: ""
