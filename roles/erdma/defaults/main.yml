---
rdmacheck_state: present
rdmacheck_persistent: true
rdmacheck_erdma_port: enabled
rdmacheck_erdma_tx_pps: 0
rdmacheck_erdma_rx_pps: 0
rdmacheck_erdma_tx_bps: 0
rdmacheck_erdma_rx_bps: 0
