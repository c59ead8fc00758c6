---
rdmacheck_state: present
rdmacheck_profile: rxe-7.3
rdmacheck_erdma_counter_names: upstream
rdmacheck_erdma_port: enabled
rdmacheck_erdma_tx_pps: 0
rdmacheck_erdma_rx_pps: 0
rdmacheck_erdma_tx_bps: 0
rdmacheck_erdma_rx_bps: 0
