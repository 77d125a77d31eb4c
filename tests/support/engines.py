"""A real podman with a BusyBox image, and a real Kubernetes cluster, each in a folder of its own."""

import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.support.terminal import PATIENCE, until

IMAGE = "localhost/harness-test:latest"


def require(*programs, root=False):
    missing = [name for name in programs if not shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")]
    lack(missing + ["root"] * (root and os.getuid() != 0))


def lack(missing):
    """On a developer's machine anything that is missing skips the test. In CI it fails it."""
    if missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {', '.join(missing)}")


class Podman:
    def __init__(self, folder):
        require("podman", "runc", "busybox", root=True)
        self.folder = folder
        # runc and the lower limits let it run where cgroups are hybrid and limits cannot be raised.
        (folder / "containers.conf").write_text(
            '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]\n'
            f'[engine]\nruntime = "runc"\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\n'
            f'tmp_dir = "{folder}/tmp"\nlock_type = "file"\n'
        )
        (folder / "storage.conf").write_text(
            f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/graph"\nrunroot = "{folder}/run"\n'
        )
        self.env = {"CONTAINERS_CONF": f"{folder}/containers.conf", "CONTAINERS_STORAGE_CONF": f"{folder}/storage.conf"}
        root = folder / "image"
        (root / "bin").mkdir(parents=True)
        (root / "tmp").mkdir()
        (root / "tmp").chmod(0o1777)
        shutil.copy(shutil.which("busybox"), root / "bin")
        for name in set(subprocess.check_output(["busybox", "--list"], text=True).split()) - {"busybox"}:
            (root / "bin" / name).symlink_to("busybox")
        with tarfile.open(folder / "image.tar", "w") as tar:
            tar.add(root, ".")
        self(
            "import",
            "--change",
            'CMD ["/bin/sleep", "99999"]',
            "--change",
            "ENV PATH=/bin",
            folder / "image.tar",
            IMAGE,
        )

    def __call__(self, *arguments):
        return subprocess.run(
            ["podman", *arguments], env=os.environ | self.env, check=True, capture_output=True, text=True
        ).stdout

    def close(self):
        self("rm", "--all", "--force", "--time=0")


class Cluster:
    def __init__(self, folder, podman):
        require("etcd", "kube-apiserver", "kube-scheduler", "kubelet", "kubectl", "containerd", "ip", root=True)
        podman("save", "--output", folder / "image.tar", IMAGE)
        namespaces = ["--mount-proc", "--net", "--pid", "--uts", "--ipc", "--cgroup", "--kill-child"]
        with (folder / "log").open("w") as log:
            script = Path(__file__).with_name("cluster.sh")
            self._process = subprocess.Popen(
                ["unshare", *namespaces, "sh", script, folder, folder / "image.tar"], stdout=log, stderr=log
            )
        try:
            until(lambda: (folder / "ready").exists(), lambda: (folder / "log").read_text(), timeout=2 * PATIENCE)
        except BaseException:
            self.close()
            raise
        # The real kubectl, entering the cluster's network first.
        (folder / "bin").mkdir()
        self._kubectl = folder / "bin/kubectl"
        self._kubectl.write_text(
            f"#!/bin/sh\nKUBECONFIG={folder}/kubeconfig KUBECACHEDIR={folder}/cache "
            f'exec nsenter --net --target {self._process.pid} {shutil.which("kubectl")} "$@"\n'
        )
        self._kubectl.chmod(0o755)
        self.path = str(folder / "bin")

    def __call__(self, *arguments):
        return subprocess.check_output([self._kubectl, *arguments], text=True)

    def close(self):
        self._process.kill()
        self._process.wait()
