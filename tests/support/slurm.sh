#!/bin/bash
# Usage: slurm.sh DIRECTORY COMMAND...
#
# Runs the command against a two-node Slurm of its own, in a network that has nothing else.
set -euo pipefail
[[ ${IN_OWN_NETWORK:-} ]] || IN_OWN_NETWORK=1 exec unshare --net "$0" "$@"
state=$1
shift
trap 'kill $(jobs -p) 2> /dev/null; wait' EXIT
ip link set lo up
ip address add 127.0.0.2/8 dev lo # With no second address, getaddrinfo offers no IPv4.

export SLURM_CONF=$state/slurm.conf
host=$(hostname -s)
cat > "$SLURM_CONF" << END
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.sock
StateSaveLocation=$state
SlurmctldPidFile=$state/slurmctld.pid
SlurmdSpoolDir=$state/%n
SlurmdPidFile=$state/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
MailProg=/bin/true
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,bf_interval=1
NodeName=n1 NodeHostname=$host NodeAddr=127.0.0.1 Port=17001 CPUs=4
NodeName=n2 NodeHostname=$host NodeAddr=127.0.0.1 Port=17002 CPUs=4
PartitionName=all Nodes=ALL Default=YES State=UP
END

await() { timeout 60 sh -c "until $1; do sleep 0.1; done" || { tail "$state"/*.log >&2; exit 1; }; }
mungekey --create --keyfile "$state/munge.key"
munged --foreground --force --socket "$state/munge.sock" --key-file "$state/munge.key" \
  --pid-file "$state/munged.pid" --seed-file "$state/munge.seed" 2> "$state/munged.log" &
await "[ -S $state/munge.sock ]"
slurmctld -D 2> "$state/slurmctld.log" &
for node in n1 n2; do
  mkdir "$state/$node"
  slurmd -D -N $node 2> "$state/$node.log" &
done
await '[ "$(sinfo -ho %t:%D 2> /dev/null)" = idle:2 ]'
"$@"
