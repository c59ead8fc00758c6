# Usage: stock.sh FOLDER PYTHON
# Put the wrapper `with-rdma` in FOLDER, and a stand-in that uses it for each stock RDMA program that is installed.
set -eu
folder=$1
python=$2
mkdir -p "$folder"

# A node that has not been provisioned has no device to show, and no emulator to read the arguments.
cat >"$folder/with-rdma" <<END
#!/bin/sh
emulator=/var/opt/rdmacheck/emulator.pyz
[ ! -e \$emulator ] || exec $python -IS \$emulator exec "\$@"
usage='usage: with-rdma COMMAND [ARGUMENT...]'
case \${1-} in
    -h | --help) echo "\$usage"; exit ;;
    --) shift ;;
esac
[ -n "\${1-}" ] || { echo "\$usage" >&2; exit 2; }
exec "\$@"
END

programs='rdma ibv_* ib_*_bw ib_*_lat raw_ethernet_* qperf
    cmtime mckey rcopy rdma_client rdma_server rdma_xclient rdma_xserver riostream rping rstream ucmatose udaddy udpong'
# As in PATH, the last of these wins.
for installed in /bin /sbin /usr/bin /usr/sbin /usr/local/bin /usr/local/sbin; do
    if [ "$installed" = "$folder" ] || ! cd "$installed" 2>/dev/null; then continue; fi
    for name in $programs; do
        if [ -x "$name" ]; then
            printf '#!/bin/sh\nexec %s/with-rdma %s "$@"\n' "$folder" "$installed/$name" >"$folder/$name"
        fi
    done
done
chmod 755 "$folder" "$folder"/*
