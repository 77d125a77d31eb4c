"""The `k8s:` sandbox: a pod on the current kubectl context."""

import asyncio
import json
import time
from typing import Any

from harness_tui.errors import SandboxError
from harness_tui.process import memory_file, output_of, require
from harness_tui.sandbox.base import Abilities
from harness_tui.sandbox.remote.uploaded import UploadedSandbox

START_SECONDS = 300
_HOPELESS = ("ErrImage", "ImagePullBackOff", "InvalidImageName", "CreateContainer", "RunContainerError")


class KubernetesSandbox(UploadedSandbox):
    type = "k8s"
    abilities = Abilities(cannot_confine="commands run in a pod, on a copy")

    def _kubectl(self, *arguments: str) -> list[str]:
        """Stays with the context and namespace that the pod was made in, whatever the person switches to."""
        namespace, _, context = self.saved.place.partition(" ")
        return [require("kubectl", "a k8s sandbox"), f"--context={context}", f"--namespace={namespace}", *arguments]

    async def find_place(self) -> str:
        fields = "jsonpath={.contexts[0].context.namespace}|{.current-context}"
        worked, said = await output_of(
            [require("kubectl", "a k8s sandbox"), "config", "view", "--minify", "-o", fields]
        )
        if not worked:
            raise SandboxError(f"kubectl has no cluster to use ({said}). Choose one with `kubectl config use-context`.")
        namespace, _, context = said.rpartition("\n")[2].partition("|")
        return f"{namespace or 'default'} {context}"

    def _manifest(self, seconds: int) -> dict[str, Any]:
        memory, cpu = self.options.settings.container.memory_mb, round(self.options.settings.container.cpus * 1000)
        container = {
            "name": "workspace",
            "image": self.image,
            "imagePullPolicy": "IfNotPresent",
            "command": ["sh", "-c", f"sleep {seconds} & wait"],
            "resources": {
                "limits": {"memory": f"{memory}Mi", "cpu": f"{cpu}m"},
                "requests": {"memory": f"{min(memory, 256)}Mi", "cpu": f"{min(cpu, 100)}m"},
            },
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
        # A user that is not root lets the pod start in a namespace that enforces the restricted standard.
        user = {
            "runAsNonRoot": True,
            "runAsUser": 1000,
            "runAsGroup": 1000,
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        spec = {
            "containers": [container | {"env": [{"name": "HOME", "value": "/tmp"}]}],
            "restartPolicy": "Never",
            "activeDeadlineSeconds": seconds,
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "securityContext": user,
        }
        metadata = {"name": self.saved.name, "labels": {"app.kubernetes.io/managed-by": "harness-tui"}}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    async def _status(self) -> dict[str, Any]:
        worked, said = await output_of(self._kubectl("get", "pod", self.saved.name, "--ignore-not-found", "-o", "json"))
        if not worked:
            raise SandboxError(self.unreachable(said[-300:]))
        pod = json.JSONDecoder().raw_decode(said, said.index("{"))[0] if "{" in said else {}
        return {} if pod.get("metadata", {}).get("deletionTimestamp") else dict(pod.get("status", {}))

    async def create(self, seconds: int) -> None:
        with memory_file(json.dumps(self._manifest(seconds)).encode()) as manifest:
            worked, said = await output_of(self._kubectl("create", "--validate=false", "-f", "-"), 60, manifest)
        if not worked:
            raise SandboxError(
                f"The cluster did not create the pod ({said[-400:]}). Check `kubectl auth can-i create pods`."
            )
        deadline = time.monotonic() + START_SECONDS
        while (status := await self._status()).get("phase") != "Running":
            containers = status.get("containerStatuses", [])
            states = [state for one in containers for state in one["state"].values()] + status.get("conditions", [])
            reasons = [f"{state['reason']}: {state.get('message', '')}" for state in states if state.get("reason")]
            hopeless = status.get("phase") != "Pending" or any(reason.startswith(_HOPELESS) for reason in reasons)
            if hopeless or time.monotonic() > deadline:
                cause = (reasons or [status.get("phase", "it is gone")])[0][:400]
                raise SandboxError(
                    f"The pod for {self.image} did not start ({cause}). Check the image, and that it has sh."
                )
            await asyncio.sleep(0.5)

    async def is_alive(self) -> bool:
        return (await self._status()).get("phase") == "Running"

    async def destroy(self) -> None:
        await output_of(self._kubectl("delete", "pod", self.saved.name, "--ignore-not-found", "--wait=false"), 20)

    def spawn(self, argv: list[str], terminal: bool = False) -> list[str]:
        return self._kubectl("exec", "-it" if terminal else "-i", self.saved.name, "-c", "workspace", "--", *argv)
