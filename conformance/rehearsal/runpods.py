"""Stands in for a kubelet: runs the pods of the node "rehearsal" with Podman, and reports their readiness.

It knows only what the chart's pods use. It runs no hook, and does not refresh their files.
"""

import base64
import ipaddress
import json
import os
import re
import ssl
import subprocess
import sys
import tempfile
import time
import urllib.request

dns = sys.argv[1]
free = (str(ip) for ip in ipaddress.ip_network("198.51.100.0/24").hosts() if ip.packed[3] > 1)
addresses = {}  # By the pod's uid.


def run(*args):
    return subprocess.run(args, check=True, stdout=subprocess.PIPE).stdout


def get(*args):
    return json.loads(run("kubectl", "get", *args, "-o", "json"))


def secret(name):
    return {key: base64.b64decode(value).decode() for key, value in get("secret", name)["data"].items()}


def prepare(volume, group):
    """Returns the directory of a volume, which belongs to root and to the pod's fsGroup."""
    if "persistentVolumeClaim" in volume:
        claim = get("pvc", volume["persistentVolumeClaim"]["claimName"])
        path = get("pv", claim["spec"]["volumeName"])["spec"]["local"]["path"]
    else:
        path = tempfile.mkdtemp(dir="/var/lib")
    os.chown(path, 0, group)
    os.chmod(path, 0o2770)
    for source in volume.get("projected", {}).get("sources", []):
        files = secret(source["secret"]["name"]) if "secret" in source else get("configmap", source["configMap"]["name"])["data"]
        for name, content in files.items():
            with open(os.path.join(path, name), "w") as file:
                file.write(content)
                os.fchmod(file.fileno(), volume["projected"]["defaultMode"])
    return path


def environment(pod, container, ip):
    fields = {"metadata.name": pod["metadata"]["name"], "metadata.namespace": pod["metadata"]["namespace"], "status.podIP": ip}
    env = {}
    for entry in container.get("env", []):
        match entry:
            case {"valueFrom": {"fieldRef": {"fieldPath": path}}}:
                env[entry["name"]] = fields[path]
            case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                env[entry["name"]] = secret(name)[key]
            case _:
                env[entry["name"]] = re.sub(r"\$\((\w+)\)", lambda m: env[m[1]], entry["value"])
    return env


def start(pod):
    spec, ip = pod["spec"], next(free)
    (container,), user = spec["containers"], spec["securityContext"]
    volumes = {v["name"]: prepare(v, user["fsGroup"]) for v in spec["volumes"]}
    run("podman", "run", "--detach", "--replace", "--name", pod["metadata"]["name"], "--network", "pods", "--ip", ip, "--dns", dns,
        "--read-only", "--read-only-tmpfs=false", "--cap-drop", "ALL", "--user", f"{user['runAsUser']}:{user['runAsGroup']}",
        *(f"--env={name}={value}" for name, value in environment(pod, container, ip).items()),
        *(f"--volume={volumes[m['name']]}:{m['mountPath']}:{'ro' if m.get('readOnly') else 'rw'}" for m in container["volumeMounts"]),
        container["image"], *container["args"])
    return ip


def is_ready(container, ip):
    if "readinessProbe" not in container:
        return True
    probe = container["readinessProbe"]["httpGet"]
    port = next(p["containerPort"] for p in container["ports"] if p["name"] == probe["port"])
    try:
        with urllib.request.urlopen(f"{probe['scheme']}://{ip}:{port}{probe['path']}", timeout=5, context=ssl._create_unverified_context()):
            return True
    except OSError:
        return False


def tend(pod):
    name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
    if "deletionTimestamp" in pod["metadata"]:
        run("podman", "rm", "--force", "--ignore", name)
        run("kubectl", "delete", "pod", name, "--force", "--wait=false")
        return
    if uid not in addresses:
        addresses[uid] = start(pod)
    ip = addresses[uid]
    ready = {"type": "Ready", "status": str(is_ready(pod["spec"]["containers"][0], ip))}
    if not any(ready.items() <= c.items() for c in pod["status"].get("conditions", [])):
        status = {"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}], "conditions": [ready]}
        run("kubectl", "patch", "pod", name, "--subresource", "status", "--patch", json.dumps({"status": status}))


while True:
    try:
        for pod in get("pods", "--field-selector", "spec.nodeName=rehearsal")["items"]:
            tend(pod)
    except subprocess.CalledProcessError:
        pass  # The command has said why, and is tried again.
    time.sleep(0.5)
