# Usage: stock.sh FOLDER PYTHON
# Put the wrapper `with-rdma` in FOLDER, and a stand-in that uses it for each stock RDMA program that is installed.
set -eu
folder=$1
python=$2
mkdir -p "$folder"

# A node that has not been provisioned has no device to show.
cat >"$folder/with-rdma" <<END
#!/bin/sh
emulator=/var/opt/rdmacheck/emulator.pyz
[ -e \$emulator ] || exec "\$@"
exec $python -IS \$emulator exec "\$@"
END

programs='rdma ibv_* ib_*_bw ib_*_lat rping ucmatose udaddy mckey cmtime rdma_client rdma_server rstream qperf'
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
