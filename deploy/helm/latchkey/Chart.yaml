apiVersion: v2
name: latchkey
description: A replicated key-value store and lock service that speaks etcd's API
type: application
version: 1.0.0
appVersion: v1.0.0
kubeVersion: ">=1.30.0-0"
