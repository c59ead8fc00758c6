---
rdmacheck_nightly_dir: .rdmacheck/nightly
rdmacheck_nightly_keep: 30
rdmacheck_nightly_wait: 600
rdmacheck_nightly_accept: []
rdmacheck_nightly_strict: true
rdmacheck_nightly_on_change: ""
rdmacheck_nightly_on_change_format: json
rdmacheck_nightly_on_change_timeout: 60
rdmacheck_nightly_sweep: never
rdmacheck_nightly_cabling: ""
