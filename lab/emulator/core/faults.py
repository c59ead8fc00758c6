"""The faults that the core itself can rehearse. A driver may add its own."""

COUNTER_SKEW = "counter-skew"
PACKET_SKEW = "packet-skew"
PMA_SKEW = "pma-skew"
CORRUPT_PAYLOAD = "corrupt-payload"
MULTICAST_LEAK = "multicast-leak"
CRC_ERRORS = "crc-errors"
