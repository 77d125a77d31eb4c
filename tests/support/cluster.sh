#!/bin/sh
# A one-node Kubernetes cluster in the folder $1, with the image archive $2.
# It runs as the first process of its own mount, network, process and cgroup namespaces. The kernel's settings and
# cgroups are made read-only before anything starts, so that the kubelet can change nothing of the machine's.
set -eu
[ $$ = 1 ]
cd "$1"
mount --bind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
for place in $(awk '$2 ~ "^/sys" { print $2 }' /proc/mounts); do mount -o remount,bind,ro "$place"; done
for place in /run /var/lib /var/log /usr/libexec; do mount -t tmpfs none $place; done
# The kubelet insists on setting these, so it gets ordinary files in their place.
for setting in vm/overcommit_memory kernel/panic kernel/panic_on_oops; do
  cp /proc/sys/$setting "${setting#*/}" && mount --bind "${setting#*/}" /proc/sys/$setting
done
ip link set lo up
ip address add 192.0.2.1/32 dev lo
hostname node

openssl genrsa -out accounts.key 2048
echo 'token,admin,1,system:masters' > tokens.csv
cat > kubeconfig <<END
{"apiVersion": "v1", "kind": "Config", "current-context": "test",
 "clusters": [{"name": "test", "cluster": {"server": "https://127.0.0.1:6443", "insecure-skip-tls-verify": true}}],
 "users": [{"name": "test", "user": {"token": "token"}}],
 "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "work"}}]}
END
printf '#!/bin/sh\nexec runc --rootless=true "$@"\n' > runc
chmod +x runc
mkdir cni
cat > cni/pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "ipam": {"type": "host-local", "subnet": "198.51.100.0/24"}}]}
END
cat > containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/harness-test:latest"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$PWD/cni" }
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "native"
runtimes.runc = { runtime_type = "io.containerd.runc.v2", options = { BinaryName = "$PWD/runc" } }
END
cat > kubelet.json <<END
{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
 "cgroupsPerQOS": false, "enforceNodeAllocatable": [],
 "failSwapOn": false, "failCgroupV1": false, "makeIPTablesUtilChains": false, "oomScoreAdj": 0, "resolvConf": "",
 "localStorageCapacityIsolation": false, "evictionHard": {"memory.available": "1Mi"},
 "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}}, "authorization": {"mode": "AlwaysAllow"}}
END

export KUBECONFIG=$PWD/kubeconfig HOME=$PWD
etcd --data-dir /var/lib/etcd > etcd.log 2>&1 &
containerd --config containerd.toml > containerd.log 2>&1 &
kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certs --token-auth-file tokens.csv \
  --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
  --service-account-issuer https://test --advertise-address 192.0.2.1 --service-cluster-ip-range 203.0.113.0/24 \
  --disable-admission-plugins TaintNodesByCondition --kubelet-preferred-address-types InternalIP > apiserver.log 2>&1 &
until kubectl create namespace work 2>/dev/null; do sleep 0.5; done
kubectl label namespace work pod-security.kubernetes.io/enforce=restricted
kubectl create serviceaccount default
ctr --namespace k8s.io images import --snapshotter native "$2"
kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0 > scheduler.log 2>&1 &
kubelet --config kubelet.json --kubeconfig kubeconfig --node-ip 192.0.2.1 > kubelet.log 2>&1 &
until kubectl wait --for condition=Ready node/node 2>/dev/null; do sleep 0.5; done
touch ready
wait
