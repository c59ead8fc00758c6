# Process 1 of a container node.
set -eu
trap exit TERM
mkdir -p /run/infiniband /run/sshd /run/ssh

if [ -e /run/lab-alive ]; then
    # Started by `rdmacheck lab up`. The lab's supervisor holds this lock until it ends, and then the node ends too.
    install -D -m 600 /run/ssh/ssh_config /root/.ssh/config
    /usr/sbin/sshd -D -e &
    flock --shared /run/lab-alive true &
else
    # Started by compose. The way in is `sshd -i` through the engine, so nothing listens.
    [ -e /run/ssh/ssh_host_ed25519_key ] || ssh-keygen -q -t ed25519 -N "" -C "" -f /run/ssh/ssh_host_ed25519_key
    printf '%s\n' "${AUTHORIZED_KEY:?set it to the public key that may log in}" >/run/ssh/authorized_keys
    # Older versions of podman-compose can give neither a fixed address nor IPv6.
    ip address replace "10.77.2.$NUMBER/24" dev eth0
    ip address replace "fd77:2::$NUMBER/64" dev eth0 nodad
    ip route replace 224.0.0.0/4 dev eth0
    # podman's bridge reflects a node's multicast back to it, which a switch does not.
    nft "add table netdev lab
        add chain netdev lab reflections { type filter hook ingress device eth0 priority 0; }
        add rule netdev lab reflections ether saddr $(cat /sys/class/net/eth0/address) drop"
    sleep infinity &
fi
wait $!
