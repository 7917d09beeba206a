version: "2"

run:
  tests: true
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
  settings:
    # Imports point down the picture in docs/internals/architecture.md.
    depguard:
      rules:
        # Only tests use the code for tests.
        product:
          files: ["$all", "!**/internal/tests/**", "!**/bench/**", "!**/conformance/**", "!$test"]
          deny:
            - pkg: github.com/latchkey-kv/latchkey/internal/tests
        # The client and the base need nothing of a node.
        base:
          files: ["**/client/*.go", "**/internal/base/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/latchkey-kv/latchkey/internal/base
          deny:
            - pkg: github.com/latchkey-kv/latchkey/
        # A front end reaches the node through the service, and knows no other front end.
        front-ends:
          files: ["**/internal/api/**", "!$test"]
          deny:
            - pkg: github.com/latchkey-kv/latchkey/server
            - pkg: github.com/latchkey-kv/latchkey/store
            - pkg: github.com/latchkey-kv/latchkey/internal/node
            - pkg: github.com/latchkey-kv/latchkey/internal/replica
            - pkg: github.com/latchkey-kv/latchkey/internal/config
            - pkg: github.com/latchkey-kv/latchkey/internal/cli
            - pkg: github.com/latchkey-kv/latchkey/internal/api/httpapi
            - pkg: github.com/latchkey-kv/latchkey/internal/api/etcd
        # The service and the node know no protocol of clients.
        service:
          files: ["**/internal/service/**", "**/internal/node/**", "!$test"]
          deny:
            - pkg: github.com/latchkey-kv/latchkey/server
            - pkg: github.com/latchkey-kv/latchkey/internal/api
            - pkg: github.com/latchkey-kv/latchkey/internal/config
            - pkg: github.com/latchkey-kv/latchkey/internal/cli
        # Of the service, the node knows only the feeds that it publishes to.
        node:
          files: ["**/internal/node/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/latchkey-kv/latchkey/internal/service/watch
          deny:
            - pkg: github.com/latchkey-kv/latchkey/internal/service
        # The protocol and the store know nothing of their host, apart from its files.
        core:
          files:
            - "**/internal/replica/**"
            - "**/internal/command/**"
            - "**/internal/cluster/**"
            - "**/internal/kv/**"
            - "**/internal/wire/**"
            - "**/election/*.go"
            - "**/lockmgr/*.go"
            - "**/clock/*.go"
            - "**/store/*.go"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/latchkey-kv/latchkey/internal/node/datadir
            - github.com/latchkey-kv/latchkey/internal/node/wal
          deny:
            - pkg: net
            - pkg: github.com/latchkey-kv/latchkey/server
            - pkg: github.com/latchkey-kv/latchkey/internal/api
            - pkg: github.com/latchkey-kv/latchkey/internal/service
            - pkg: github.com/latchkey-kv/latchkey/internal/node
            - pkg: github.com/latchkey-kv/latchkey/internal/config
            - pkg: github.com/latchkey-kv/latchkey/internal/cli
    errcheck:
      # A failure to print to a terminal or to a client has nowhere to go.
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments:
            - allowTypesBefore: "*testing.T,*testing.B,testing.TB"
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
          arguments: [disableStutteringCheck]
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: var-declaration
  exclusions:
    presets:
      - std-error-handling # Unchecked Close, Flush and Remove.
    rules:
      # Only what other modules can import must be documented name by name.
      - path: (^|/)internal/
        linters: [revive]
        text: "^exported:"

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
