---
rdmacheck_account_min_bytes: ""
rdmacheck_account_policy: []
rdmacheck_account_save: ""
rdmacheck_account_results: ""
rdmacheck_account_strict: true
