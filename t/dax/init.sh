#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process: set up, then run the commands that Machine.pm sends.
#
# A request on the second serial port is a script in base64.  The reply is its
# exit status and its output in base64.  If this script fails, the guest ends.

set -e
/bin/busybox --install -s /bin
export PATH=/bin:/postgres/bin:/usr/bin:/usr/sbin LD_LIBRARY_PATH=/postgres/lib

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/shm
mount -t tmpfs tmpfs /dev/shm
for module in /modules/*.ko; do
	insmod "$module"
done
for share in usr postgres; do
	mount -t 9p -o ro,trans=virtio,cache=loose,msize=262144 "$share" "/$share"
done
mount -t ext4 /dev/vda /disk

until [ -b /dev/pmem0 ]; do sleep 0.1; done

# What "ndctl create-namespace --mode fsdax --map mem" does.  It lasts.
bus=/sys/bus/nd
if [ "$(cat $bus/devices/namespace0.0/mode)" = raw ]; then
	pfn=$(cat $bus/devices/region0/pfn_seed)
	echo namespace0.0 >$bus/drivers/nd_pmem/unbind
	cat /proc/sys/kernel/random/uuid >"$bus/devices/$pfn/uuid"
	echo ram >"$bus/devices/$pfn/mode"
	echo namespace0.0 >"$bus/devices/$pfn/namespace"
	echo "$pfn" >$bus/drivers/nd_pmem/bind
	mkfs.ext4 -q -b 4096 -E nodiscard /dev/pmem0
fi
mount -t ext4 -o dax /dev/pmem0 /pmem
chown postgres /pmem

# Keep both ports open, or they would lose these settings.
exec 3<>/dev/ttyS1 4<>/dev/ttyS2
stty raw -echo <&3
stty raw -echo <&4
echo ready >&3
while read -r request <&3; do
	echo "$request" | base64 -d >/tmp/request
	status=0
	sh -e /tmp/request </dev/null >/tmp/reply 2>&1 3>&- 4>&- || status=$?
	echo "$status $(base64 -w 0 /tmp/reply)" >&3
	rm /tmp/reply
done
