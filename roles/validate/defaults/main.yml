---
rdmacheck_plan: ""
rdmacheck_devices: []
rdmacheck_gids: []
rdmacheck_switches: {}
rdmacheck_management_address: ""
rdmacheck_agent_port: 0
rdmacheck_validate_dry_run: false
rdmacheck_validate_save: ""
rdmacheck_validate_results: ""
rdmacheck_validate_strict: true
rdmacheck_validate_folder: ""
rdmacheck_validate_judge: true
